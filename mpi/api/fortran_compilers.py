"""What the modules must say differently for each Fortran compiler."""

from dataclasses import dataclass

FAMILIES = ("gfortran", "flang")


@dataclass(frozen=True)
class Compiler:
    family: str
    version: int

    @property
    def any_buffer(self) -> str:
        """The directive that lets an argument have any type, kind and rank. Its name follows."""
        return "!DIR$ IGNORE_TKR (TKR)" if self.family == "flang" else "!GCC$ ATTRIBUTES NO_ARG_CHECK ::"

    def any_rank(self, kind: str, name: str) -> str:
        """Declares an argument of a procedure with a body. flang 19 allows `(..)` only in an interface."""
        if self.family == "flang":
            return f"!DIR$ IGNORE_TKR (R) {name}\n{kind}, dimension(*) :: {name}"
        return f"{kind}, dimension(..) :: {name}"

    @property
    def uses_bind_c(self) -> bool:
        """flang passes a component section in place to any procedure, and so has no need of bind(C).

        gfortran 11 gives a bind(C) procedure a wrong descriptor for a component of an allocatable array.
        """
        return self.family == "gfortran" and self.version >= 12
