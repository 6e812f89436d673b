/* Takes GnuTLS's place in the static rt-view, which serves plain HTTP on the loopback address. libmicrohttpd
 * starts and stops GnuTLS regardless, and calls the rest of it only for a server that asks for TLS. */
#include <stdlib.h>

int gnutls_global_init(void);
void gnutls_global_deinit(void);
void rt_without_tls(void);

int gnutls_global_init(void)
{
    return 0;
}

void gnutls_global_deinit(void)
{
}

/* Every other function of GnuTLS. */
void rt_without_tls(void)
{
    abort();
}
