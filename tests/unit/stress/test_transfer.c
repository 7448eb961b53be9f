/* `transfer` tells this device's routes, a peer's, and the direct path between them apart. */
#include "crew.h"
#include "unit.h"

#include <limits.h>

static const char KEYS[] = "bytes=5000 iterations=1";
enum {
    SPANS = 6
};

static bool maybe_flip(culprit_device *device, void *to, size_t bytes) {
    if (crew_strikes(device))
        ((unsigned char *)to)[bytes - 1] ^= 0x10;
    return true;
}

static bool faulty_upload(culprit_device *device, void *to, const void *from, size_t bytes) {
    return linked_backend()->device->upload(device, to, from, bytes) &&
           maybe_flip(device, to, bytes);
}

static bool faulty_download(culprit_device *device, void *to, const void *from, size_t bytes) {
    return linked_backend()->device->download(device, to, from, bytes) &&
           maybe_flip(device, to, bytes);
}

/* On the route `choice`. */
static bool faulty_copy(culprit_device *device, const peer_link *link, peer_route route, void *to,
                        const void *from, size_t bytes) {
    return linked_backend()->peer->copy(device, link, route, to, from, bytes) &&
           ((int)route != member_of(device)->choice || maybe_flip(device, to, bytes));
}

static bool lost_copy(culprit_device *device, const peer_link *link, peer_route route, void *to,
                      const void *from, size_t bytes) {
    return (int)route == member_of(device)->choice ||
           linked_backend()->peer->copy(device, link, route, to, from, bytes);
}

static bool failing_copy(culprit_device *device, const peer_link *link, peer_route route, void *to,
                         const void *from, size_t bytes) {
    if ((int)route == member_of(device)->choice)
        return DEVICE_FAIL(device, CAUSE_GPU_HARDWARE, 214, "uncorrectable ECC error");
    return linked_backend()->peer->copy(device, link, route, to, from, bytes);
}

static crew *with_fault(int choice, long from, long until) {
    crew *team = crew_new(1, "transfer", KEYS);
    team->members->choice = choice;
    team->members->from = from;
    team->members->until = until;
    return team;
}

static void healthy_copies_pass_at_any_size(void **state) {
    (void)state;
    const char *const keys[] = {"bytes=1", "bytes=16", "bytes=17", "bytes=65539", ""};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        crew *team = crew_new(1, "transfer", keys[i]);
        crew_run(team);
        crew_expect_pass(team->members);
        assert_true(team->members->job.result.rate > 0);
        assert_null(crew_event(team->members, EVENT_BLIND_SPOT, ""));
        crew_free(team);
    }
}

/* Until the fault no longer strikes, because there is no such call. */
static void one_flip_in_any_host_copy_is_this_devices(void **state) {
    (void)state;
    for (int inward = 0; inward < 2; inward++)
        for (long call = 0, calls = 1; call < calls; call++) {
            crew *team = with_fault(0, call, call);
            if (inward)
                team->members->device_ops.upload = faulty_upload;
            else
                team->members->device_ops.download = faulty_download;
            crew_run(team);
            if (team->members->calls > call) {
                crew_expect(team->members, STATUS_WRONG, BASIS_OWN,
                            inward ? "host-to-device" : "device-to-host");
                assert_int_equal(team->members->job.result.cause, CAUSE_WRONG_RESULT);
                calls++;
            } else {
                assert_true(call > 2 * SPANS);
            }
            crew_free(team);
        }
}

static void a_wrong_direct_copy_is_the_paths_fault(void **state) {
    (void)state;
    for (peer_route route = PEER_DIRECT_OUT; route <= PEER_DIRECT_IN; route++)
        for (long call = 0; call <= SPANS; call++) {
            crew *team = with_fault((int)route, call, call);
            team->members->peer_ops.copy = call < SPANS ? faulty_copy : lost_copy;
            crew_run(team);
            crew_expect(team->members, STATUS_WRONG, BASIS_OWN,
                        route == PEER_DIRECT_OUT ? "copy to a second" : "copy from a second");
            assert_int_equal(team->members->job.result.cause, CAUSE_P2P_CORRUPT);
            const culprit_event *fault = crew_event(team->members, EVENT_FAULT, "staged");
            assert_true(fault->scope == SCOPE_NODE && fault->remedy == REMEDY_RECONFIGURE);
            crew_free(team);
        }
}

static void a_peers_wrong_copy_is_not_this_ranks_fault(void **state) {
    (void)state;
    for (peer_route route = PEER_UPLOAD; route <= PEER_DOWNLOAD; route++)
        for (long call = 0; call < 3 * SPANS; call++)
            for (int lasting = 0; lasting < 2; lasting++) {
                crew *team = with_fault((int)route, call, lasting ? LONG_MAX : call);
                team->members->peer_ops.copy = faulty_copy;
                crew_run(team);
                crew_expect_pass(team->members);
                if (lasting)
                    assert_non_null(crew_event(team->members, EVENT_BLIND_SPOT, "its own copies"));
                crew_free(team);
            }
}

static bool dies_with_its_peer(culprit_device *device) {
    bool excused = crew_event(member_of(device), EVENT_BLIND_SPOT, "ECC");
    return !excused || DEVICE_FAIL(device, CAUSE_GPU_HARDWARE, 214, "uncorrectable ECC error");
}

static void a_peers_error_is_not_this_ranks_fault(void **state) {
    (void)state;
    crew *team = with_fault(PEER_UPLOAD, 0, 0);
    team->members->peer_ops.copy = failing_copy;
    crew_run(team);
    crew_expect_pass(team->members);
    assert_non_null(crew_event(team->members, EVENT_BLIND_SPOT, "ECC"));
    crew_free(team);

    team = with_fault(PEER_UPLOAD, 0, 0);
    team->members->peer_ops.copy = failing_copy;
    team->members->device_ops.wait = dies_with_its_peer;
    crew_run(team);
    crew_expect(team->members, STATUS_BLOCKED, BASIS_SHARED, "a failure on a second buffer");
    crew_free(team);
}

static void an_error_in_a_direct_copy_is_shared(void **state) {
    (void)state;
    crew *team = with_fault(PEER_DIRECT_IN, 0, 0);
    team->members->peer_ops.copy = failing_copy;
    crew_run(team);
    assert_false(team->members->done);
    assert_int_equal(team->members->device.failure.basis, BASIS_SHARED);
    crew_free(team);
}

/* None; a reserved one; one without a direct path. */
static bool awkward_peers(culprit_device *device, peer_info *found, size_t capacity,
                          size_t *count) {
    int choice = member_of(device)->choice;
    *count = choice > 0 && capacity > 0;
    *found = (peer_info){.name = "0000:01:00.0", .reserved = choice == 1};
    return true;
}

static bool no_context_on_reserved(culprit_device *device, peer_link *link, size_t bytes) {
    return (!link->info.reserved || DEVICE_FAIL(device, CAUSE_DEVICE_BUSY, 46, "stolen")) &&
           linked_backend()->peer->open(device, link, bytes);
}

static void what_cannot_be_copied_is_a_blind_spot(void **state) {
    (void)state;
    const char *const words[] = {"no other GPU is visible", "exclusive", "only staged copies"};
    for (int choice = 0; choice < (int)COUNT_OF(words); choice++) {
        crew *team = with_fault(choice, 0, 0);
        team->members->peer_ops.list = awkward_peers;
        team->members->peer_ops.open = no_context_on_reserved;
        crew_run(team);
        crew_expect_pass(team->members);
        assert_non_null(crew_event(team->members, EVENT_BLIND_SPOT, words[choice]));
        assert_null(crew_event(team->members, EVENT_BLIND_SPOT, "stolen"));
        crew_free(team);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(healthy_copies_pass_at_any_size),
        cmocka_unit_test(one_flip_in_any_host_copy_is_this_devices),
        cmocka_unit_test(a_wrong_direct_copy_is_the_paths_fault),
        cmocka_unit_test(a_peers_wrong_copy_is_not_this_ranks_fault),
        cmocka_unit_test(a_peers_error_is_not_this_ranks_fault),
        cmocka_unit_test(an_error_in_a_direct_copy_is_shared),
        cmocka_unit_test(what_cannot_be_copied_is_a_blind_spot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
