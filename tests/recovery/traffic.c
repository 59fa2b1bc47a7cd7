/* Traffic, and the checks on each of its results. */
#include "traffic.h"

#define N_THREADS 4
#define BURST 3
#define MAX_NUMBERS 256

struct driver {
    struct traffic *traffic;
    struct caller callers[BURST];
    _Atomic int64_t number;
    pthread_t thread;
};

struct traffic {
    struct driver drivers[N_THREADS];
    _Atomic bool is_over;
    _Atomic int64_t last_argument, highest;
    pthread_mutex_t lock;
    char versions[MAX_NUMBERS][OPH_VERSION_SIZE];
};

static void check_result(struct driver *driver, const struct caller *caller, int64_t floor)
{
    struct traffic *traffic = driver->traffic;
    int64_t number = number_of(caller);
    floor = floor > driver->number ? floor : driver->number;
    REQUIRE(number >= floor && number < MAX_NUMBERS, "number %lld served after number %lld",
            (long long)number, (long long)floor);
    pthread_mutex_lock(&traffic->lock);
    char *version = traffic->versions[number];
    if (!*version)
        memcpy(version, caller->version, OPH_VERSION_SIZE);
    REQUIRE(*version && strcmp(version, caller->version) == 0,
            "number %lld came as version \"%s\" and as \"%s\"", (long long)number, version,
            caller->version);
    if (number > traffic->highest)
        traffic->highest = number;
    pthread_mutex_unlock(&traffic->lock);
    driver->number = number;
}

static void *drive(void *arg)
{
    struct driver *driver = arg;
    struct traffic *traffic = driver->traffic;
    while (!traffic->is_over) {
        oph_call *submitted[BURST] = {0};
        int64_t floor = traffic->highest;
        for (size_t i = 0; i < BURST; i++) {
            if (driver->callers[i].way == SUBMIT)
                submitted[i] = call_submit(&driver->callers[i], ++traffic->last_argument);
            else
                call(&driver->callers[i], ++traffic->last_argument);
        }
        for (size_t i = 0; i < BURST; i++) {
            if (submitted[i])
                call_collect(&driver->callers[i], submitted[i]);
            check_result(driver, &driver->callers[i], floor);
        }
        usleep(300); /* leaves the compiler some of a small machine */
    }
    return NULL;
}

struct traffic *traffic_start(oph_connection *connection, const char *op, const oph_tensor *board)
{
    struct traffic *traffic = calloc(1, sizeof *traffic);
    REQUIRE(traffic, "out of memory");
    pthread_mutex_init(&traffic->lock, NULL);
    /* Some threads share a bound op, and some have their own. */
    struct caller shared = caller_new(connection, op, EXECUTE, board);
    for (size_t i = 0; i < N_THREADS; i++) {
        struct driver *driver = &traffic->drivers[i];
        struct caller caller = i < N_WAYS ? shared : caller_new(connection, op, EXECUTE, board);
        caller.way = (enum way)(i % N_WAYS);
        driver->traffic = traffic;
        for (size_t k = 0; k < BURST; k++)
            driver->callers[k] = caller;
        REQUIRE(pthread_create(&driver->thread, NULL, drive, driver) == 0, "no thread");
    }
    for (size_t i = 0; i < N_THREADS; i++)
        WAIT_UNTIL(traffic->drivers[i].number);
    return traffic;
}

const char *traffic_await(struct traffic *traffic, int64_t number)
{
    for (size_t i = 0; i < N_THREADS; i++)
        WAIT_UNTIL(traffic->drivers[i].number == number);
    return test_format("%s", traffic->versions[number]);
}

int64_t traffic_stop(struct traffic *traffic)
{
    traffic->is_over = true;
    for (size_t i = 0; i < N_THREADS; i++)
        pthread_join(traffic->drivers[i].thread, NULL);
    int64_t highest = traffic->highest;
    free(traffic);
    return highest;
}
