// Lets tests find and run the kernels by name when they are compiled for the host.
#pragma once
#include <stddef.h>
#include <string.h>

#include "platform.cuh"

/// A kernel, in a list that the entries join as they are constructed.
struct HostEntry {
    static inline const HostEntry* first = nullptr;
    const HostEntry* next;
    const char* name;
    size_t size;
    void (*run)(const void* arguments, u32 count);

    template <class Kernel>
    HostEntry(const char* name, Kernel*) : next(first), name(name), size(sizeof(Kernel)) {
        first = this;
        run = [](const void* arguments, u32 count) {
            Kernel kernel;
            memcpy(&kernel, arguments, sizeof kernel);
            // Last thread first: a kernel that relied on their order would most likely expect the other.
            while (count-- > 0) kernel(count);
        };
    }
};

/// Runs `count` threads or blocks of a kernel. False if none has that name and that size of arguments.
extern "C" bool precast_run_on_host(const char* name, const void* arguments, size_t size, u32 count) {
    for (const HostEntry* entry = HostEntry::first; entry; entry = entry->next) {
        if (strcmp(entry->name, name) != 0 || entry->size != size) continue;
        entry->run(arguments, count);
        return true;
    }
    return false;
}
