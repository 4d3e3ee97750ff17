/* The code of every stand-in binary. pe.py defines IMPORTS(X), CALLS(X) and EXPORTS(X) as lists
   of numbers; the real names are given to the linker, so one object serves many binaries. */

typedef unsigned int u32;
typedef __UINTPTR_TYPE__ word;

#define DECLARE(n) __declspec(dllimport) void import##n(void);
IMPORTS(DECLARE)

/* Only the first call does anything, so import cycles end. */
static void call_imports(void) {
    static int called;
    if (called++) return;
#define CALL(n) import##n();
    CALLS(CALL)
}

#define DEFINE(n) void export##n(void) { call_imports(); }
EXPORTS(DEFINE)

/* pe.py binds these to kernel32 under their usual names. */
#define KERNEL32(type, name, ...) extern type(__stdcall *name)(__VA_ARGS__) __asm__("__imp_k_" #name)
KERNEL32(void, ExitProcess, u32);
KERNEL32(void *, GetStdHandle, int);
KERNEL32(int, WriteFile, void *, const char *, u32, u32 *, void *);
KERNEL32(void *, LoadLibraryA, const char *);
KERNEL32(void *, GetProcAddress, void *, const char *);
KERNEL32(u32, QueueUserAPC, void(__stdcall *)(word), void *, word);
KERNEL32(u32, SleepEx, u32, int);

#if PROGRAM
void start(void) {
    u32 written;
    call_imports();
#if EAGER
    while (SleepEx(0, 1)) {}
#endif
    WriteFile(GetStdHandle(-11), "ok\n", 3, &written, 0);
    ExitProcess(0);
}
#endif

#if EAGER && !PROGRAM
/* A delay load is not safe inside the loader, so the calls wait until the program sleeps. */
static void __stdcall queued(word unused) { call_imports(); }

int __stdcall attach(void *module, u32 reason, void *reserved) {
    void *this_thread = (void *)-2;
    if (reason == 1) QueueUserAPC(queued, this_thread, 0);
    return 1;
}
#endif

#if DELAYS
extern char __ImageBase[];
struct delay { u32 attributes, name, handle, slots, names; };

/* Exits with Windows' codes for "module not found" and "procedure not found". */
void *__stdcall __delayLoadHelper2(const struct delay *library, void **slot) {
    word index = slot - (void **)(__ImageBase + library->slots);
    word name = ((word *)(__ImageBase + library->names))[index];
    int by_ordinal = name >> (8 * sizeof name - 1);
    void *module = LoadLibraryA(__ImageBase + library->name);
    if (!module) ExitProcess(126);
    *slot = GetProcAddress(module, by_ordinal ? (char *)(name & 0xFFFF) : __ImageBase + name + 2);
    if (!*slot) ExitProcess(127);
    return *slot;
}
#endif

#if LOAD_CONFIG
/* The linker writes /dependentloadflag into it. */
__declspec(align(8)) const u32 _load_config_used[64] = {sizeof _load_config_used};
#endif
