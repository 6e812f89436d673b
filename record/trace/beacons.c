#include "trace/beacons.h"

#include "agent/native/rings.h"
#include "budget.h"
#include "target/module.h"
#include "trace/doorbell.h"

#include <elf.h>

enum {
    SEGMENT_LIMIT = 64,
    NOTES_LIMIT = 2048,
};

struct search {
    struct rt_target *target;
    const struct rt_settings *settings; /* NULL to put them out */
    size_t count;
};

static void write_word(pid_t pid, uint64_t address, uint32_t word)
{
    rt_memory_write(pid, address, &word, sizeof word);
}

static void light(const struct search *search, uint64_t address, const struct rt_beacon *beacon)
{
    const struct rt_handle *process = &search->target->handle;
    struct rt_journal *journal = search->target->tree->journal;
    struct rt_status status;
    if (beacon->is_on && rt_doorbell_is_taken(beacon->invitation.doorbell)) {
        rt_journal_notice(journal, "another rt-record is taking the collector's events in process %d",
                          process->pid);
        return;
    }
    if (!search->settings->trust_seccomp &&
        (rt_procfs_status(process->directory, "status", &status) || status.seccomp)) {
        rt_journal_notice(
            journal,
            "process %d has a seccomp filter, which might kill it for the collector's system calls, "
            "so that stays idle; if it only refuses calls, use --trust-seccomp",
            process->pid);
        return;
    }
    struct rt_invitation invitation = {
        .trusted_filters = search->settings->trust_seccomp ? UINT64_MAX : 0,
        .only_process = search->settings->no_children ? (uint64_t)process->status.namespace_id : 0};
    memcpy(invitation.doorbell, rt_doorbell_name(), sizeof invitation.doorbell);
    if (!rt_memory_write(process->member, address, &invitation, sizeof invitation))
        return;
    write_word(process->member, address + offsetof(struct rt_beacon, serial), beacon->serial + 1);
    write_word(process->member, address + offsetof(struct rt_beacon, is_on), 1);
}

/* The address is the target's word, so it is written to only if it holds what a beacon does. */
static void visit_beacon(struct search *search, uint64_t address)
{
    const struct rt_handle *process = &search->target->handle;
    struct rt_beacon beacon;
    if (!rt_memory_read(process->member, address, &beacon, sizeof beacon) ||
        beacon.magic != RT_BEACON_MAGIC || !rt_handle_is_same_program(process))
        return;
    search->count++;
    bool is_ours = strncmp(beacon.invitation.doorbell, rt_doorbell_name(), RT_DOORBELL_SIZE) == 0;
    if (search->settings && !is_ours)
        light(search, address, &beacon);
    else if (!search->settings && is_ours)
        write_word(process->member, address + offsetof(struct rt_beacon, is_on), 0);
}

static void visit_notes(struct search *search, uint64_t address, size_t size)
{
    struct note {
        Elf64_Nhdr header;
        char name[8];
        char distance[8];
    } note;
    char notes[NOTES_LIMIT];
    size = RT_MIN(size, sizeof notes);
    if (!rt_memory_read(search->target->handle.member, address, notes, size))
        return;
    for (size_t at = 0; at + sizeof note <= size;) {
        memcpy(&note, notes + at, sizeof note);
        uint64_t distance;
        memcpy(&distance, note.distance, sizeof distance);
        if (note.header.n_type == RT_RINGS_VERSION && note.header.n_namesz == sizeof RT_BEACON_NOTE &&
            note.header.n_descsz == sizeof distance &&
            memcmp(note.name, RT_BEACON_NOTE, sizeof RT_BEACON_NOTE) == 0)
            visit_beacon(search, address + at + offsetof(struct note, distance) + distance);
        at += sizeof note.header + ((size_t)note.header.n_namesz + 3) / 4 * 4 +
              ((size_t)note.header.n_descsz + 3) / 4 * 4;
    }
}

static int visit_module(void *context, struct rt_module *module)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[SEGMENT_LIMIT];
    uint64_t base = module->first_mapping.start;
    if (!rt_module_load(module) || !module->machine ||
        !rt_memory_read(module->pid, base, &header, sizeof header))
        return 0;
    size_t count = RT_MIN(header.e_phnum, RT_COUNT(segments));
    if (!rt_memory_read(module->pid, base + header.e_phoff, segments, count * sizeof *segments))
        return 0;
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++)
        if (segment->p_type == PT_NOTE && segment->p_align <= 4)
            visit_notes(context, module->bias + segment->p_vaddr, segment->p_memsz);
    return 0;
}

size_t rt_beacons_light(struct rt_target *target, const struct rt_settings *settings)
{
    struct search search = {target, settings};
    rt_module_each(&target->handle, visit_module, &search);
    return search.count;
}

void rt_beacons_put_out(struct rt_target *target)
{
    rt_module_each(&target->handle, visit_module, &(struct search){target});
}
