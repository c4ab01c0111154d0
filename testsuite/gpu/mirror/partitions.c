/* Partitioned communication, whose buffers are copied a partition at a time. */
#include "endings.h"

int end_partitioned(struct operation* operation, int code, const MPI_Request* request, const void* buffer,
                    int partitions, MPI_Count count, MPI_Datatype type)
{
    if (operation != NULL && code == MPI_SUCCESS) {
        const struct span span = span_of_items(1, count, type);
        operation->partitions = (struct partitions){partitions, (char*)buffer + span.low,
                                                    span.high - span.low, stride_of(count, type)};
    }
    return end_persistent(operation, code, request);
}

/* Null if there is no such partition, or it is empty. */
static char* partition_of(const struct operation* operation, int partition)
{
    const struct partitions* all = &operation->partitions;
    const bool has_bytes = partition >= 0 && partition < all->count && all->length > 0;
    return has_bytes ? all->first + partition * all->stride : NULL;
}

struct range {
    int low;
    int high;
};

static bool upload_partitions(struct operation* operation, void* state)
{
    const struct range* range = state;
    for (int index = range->low; index <= range->high && partition_of(operation, index) != NULL; index++) {
        if (!operation->mirrors[0].is_written) {
            upload(&operation->mirrors[0], partition_of(operation, index), operation->partitions.length);
        }
    }
    return false;
}

static void before_ready(int low, int high, MPI_Request request)
{
    visit(REQUEST, (uintptr_t)request, ANY_SERIAL, upload_partitions, &(struct range){low, high});
}

int MPI_Pready(int partition, MPI_Request request)
{
    before_ready(partition, partition, request);
    return PMPI_Pready(partition, request);
}

int MPI_Pready_range(int low, int high, MPI_Request request)
{
    before_ready(low, high, request);
    return PMPI_Pready_range(low, high, request);
}

int MPI_Pready_list(int length, const int partitions[], MPI_Request request)
{
    for (int index = 0; partitions != NULL && index < length; index++) {
        before_ready(partitions[index], partitions[index], request);
    }
    return PMPI_Pready_list(length, partitions, request);
}

static bool download_partition(struct operation* operation, void* partition)
{
    char* bytes = partition_of(operation, *(int*)partition);
    if (bytes != NULL) {
        download_part(&operation->mirrors[0], bytes, operation->partitions.length);
    }
    return false;
}

int MPI_Parrived(MPI_Request request, int partition, int* flag)
{
    const int code = PMPI_Parrived(request, partition, flag);
    if (code == MPI_SUCCESS && *flag) {
        visit(REQUEST, (uintptr_t)request, ANY_SERIAL, download_partition, &partition);
    }
    return code;
}
