/* Preloaded, it makes a connection give up on a lost peer within seconds, with completion status 12, as a
 * card does. Soft-RoCE takes the number of retries that libfabric asks for to mean "for ever".
 */
#include <dlfcn.h>
#include <rdma/rdma_cma.h>

int rdma_connect(struct rdma_cm_id* id, struct rdma_conn_param* conn_param)
{
    int (*next)(struct rdma_cm_id*, struct rdma_conn_param*);
    *(void**)&next = dlsym(dlopen("librdmacm.so.1", RTLD_LAZY), "rdma_connect");
    conn_param->retry_count = 6;
    return next(id, conn_param);
}
