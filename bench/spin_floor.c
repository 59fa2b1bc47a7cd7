/* Prints the spin floor in ns, for the benchmarks that are written in Python. */
#include "peers.h"

int main(void)
{
    static struct samples samples;
    struct peer peer;
    peer_start_spinning(&peer);
    measure(peer.subject, 100, 100, 0, NULL);
    measure(peer.subject, 1000, 100, 0, &samples);
    peer_stop(&peer);
    printf("%.1f\n", samples_median(&samples));
    return 0;
}
