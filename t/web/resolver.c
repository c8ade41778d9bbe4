/* Replaces the system's resolver through LD_PRELOAD, so that no test asks a name server.
 *
 * Each lookup is appended to $HOME/lookups, and answered with the address in $HOME/hosts/NAME.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
    char path[4096], address[64];
    snprintf(path, sizeof path, "%s/lookups", getenv("HOME"));
    FILE *log = fopen(path, "a");
    fprintf(log, "%s\n", name);
    fclose(log);

    snprintf(path, sizeof path, "%s/hosts/%s", getenv("HOME"), name);
    FILE *entry = fopen(path, "r");
    if (!entry)
        return EAI_NONAME;
    int fields = fscanf(entry, "%63s", address);
    fclose(entry);

    struct addrinfo numeric = *hints;
    numeric.ai_flags |= AI_NUMERICHOST;
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    return fields == 1 ? real(address, service, &numeric, found) : EAI_NONAME;
}
