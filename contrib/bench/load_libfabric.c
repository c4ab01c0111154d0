/* What any user of libfabric pays: the library is loaded, and the first query starts its providers. */
#include <rdma/fabric.h>

#include <stddef.h>

int main(void)
{
    struct fi_info* providers = NULL;
    return fi_getinfo(FI_VERSION(1, 11), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &providers) != 0;
}
