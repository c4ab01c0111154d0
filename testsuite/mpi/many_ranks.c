// ranks: 256
// transports: shm
// speed: slow
#include "messages.h"

CASE(every_rank_of_a_full_node_exchanges_a_message_with_every_other)
{
    for (int distance = 1; distance < size; distance++) {
        const int source = (rank + size - distance) % size;
        int value = element(rank, distance, 0);
        MPI_Sendrecv_replace(&value, 1, MPI_INT, (rank + distance) % size, 0, source, 0, WORLD,
                             MPI_STATUS_IGNORE);
        EXPECT_EQUAL(value, element(source, distance, 0));
    }
}
