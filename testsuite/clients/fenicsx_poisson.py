"""Solve a 2-D Poisson problem with FEniCSx, check the answer, print PASS.

The solution is a quadratic, which quadratic elements hold exactly.
"""

import numpy
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

square = mesh.create_unit_square(MPI.COMM_WORLD, 24, 24)
space = fem.functionspace(square, ("Lagrange", 2))
exact = fem.Function(space)
exact.interpolate(lambda x: 1 + x[0] ** 2 + 2 * x[1] ** 2)

square.topology.create_connectivity(1, 2)
edge = fem.locate_dofs_topological(space, 1, mesh.exterior_facet_indices(square.topology))
trial, test = ufl.TrialFunction(space), ufl.TestFunction(space)
problem = LinearProblem(ufl.inner(ufl.grad(trial), ufl.grad(test)) * ufl.dx,
                        ufl.inner(fem.Constant(square, -6.0), test) * ufl.dx,
                        bcs=[fem.dirichletbc(exact, edge)], petsc_options_prefix="poisson_",
                        petsc_options={"ksp_type": "cg", "pc_type": "gamg", "ksp_rtol": 1e-12})
solution = problem.solve()

error = square.comm.allreduce(numpy.abs(solution.x.array - exact.x.array).max(), MPI.MAX)
assert error < 1e-8, error
if square.comm.rank == 0:
    print("PASS", square.comm.size, MPI.Get_library_version().splitlines()[0])
