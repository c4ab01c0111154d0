/* Prints the answers to the GPU queries before MPI_Init, while MPI runs, and after MPI_Finalize. */
#include <mpi-ext.h>

#include <stdio.h>

#if MPIX_CUDA_AWARE_SUPPORT != 1 || !defined(MPIX_ROCM_AWARE_SUPPORT) || MPIX_ROCM_AWARE_SUPPORT != 0
#error "these must work in the preprocessor, as Open MPI's do"
#endif
#if MPIX_GPU_SUPPORT_CUDA != 0 || MPIX_GPU_SUPPORT_ZE != 1 || MPIX_GPU_SUPPORT_HIP != 2
#error "binaries that were built for MPICH pass these values"
#endif

static int supports(int gpu_type)
{
    int answer = -1;
    MPIX_GPU_query_support(gpu_type, &answer);
    return answer;
}

static void show_answers(void)
{
    printf("cuda %d %d, ", MPIX_Query_cuda_support(), supports(MPIX_GPU_SUPPORT_CUDA));
    printf("ze %d %d, ", MPIX_Query_ze_support(), supports(MPIX_GPU_SUPPORT_ZE));
    printf("hip %d %d %d\n", MPIX_Query_hip_support(), MPIX_Query_rocm_support(),
           supports(MPIX_GPU_SUPPORT_HIP));
}

int main(void)
{
    show_answers();
    MPI_Init(NULL, NULL);
    show_answers();
    MPI_Finalize();
    show_answers();
    return 0;
}
