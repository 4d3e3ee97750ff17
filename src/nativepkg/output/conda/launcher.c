/* Stands in `Library/bin` for a program that lies in a private folder with its own DLLs.
 *
 * It needs no C runtime. After a change, run `ci/update-launchers.py`.
 */
#include <stddef.h>
#include <stdint.h>

#define API(type) __declspec(dllimport) type __stdcall
#define LONGEST_PATH 32768
#define KILL_ON_JOB_CLOSE 0x2000
#define SILENT_BREAKAWAY_OK 0x1000
#define EXTENDED_LIMIT_INFORMATION 9
#define STD_ERROR_HANDLE ((uint32_t)-12)
#define INFINITE 0xFFFFFFFF
#define CANNOT_START 127

typedef void *Handle;
typedef struct {
    Handle process, thread;
    uint32_t ids[2];
} ProcessInformation;
typedef struct {
    int64_t times[2];
    uint32_t flags;
    uint8_t rest[sizeof(Handle) == 8 ? 124 : 92];
} JobLimits;

API(int) AssignProcessToJobObject(Handle, Handle);
API(Handle) CreateJobObjectW(void *, const wchar_t *);
API(int) CreateProcessW(const wchar_t *, wchar_t *, void *, void *, int, uint32_t, void *,
                        const wchar_t *, void *, ProcessInformation *);
API(void) ExitProcess(uint32_t);
API(wchar_t *) GetCommandLineW(void);
API(int) GetExitCodeProcess(Handle, uint32_t *);
API(uint32_t) GetModuleFileNameW(Handle, wchar_t *, uint32_t);
API(void) GetStartupInfoW(void *);
API(Handle) GetStdHandle(uint32_t);
API(int) SetConsoleCtrlHandler(int(__stdcall *)(uint32_t), int);
API(int) SetDllDirectoryW(const wchar_t *);
API(int) SetInformationJobObject(Handle, int, void *, uint32_t);
API(uint32_t) WaitForSingleObject(Handle, uint32_t);
API(int) WriteFile(Handle, const void *, uint32_t, uint32_t *, void *);

/* The program's path below `Library`, filled in for each package. */
static volatile wchar_t target[260] = L"<target>";

static wchar_t path[LONGEST_PATH + 260], command[2 * LONGEST_PATH + 264];
static Handle startup[17];
static JobLimits limits;

static wchar_t *append(wchar_t *end, const volatile wchar_t *text) {
    while ((*end = *text++)) end++;
    return end;
}

static wchar_t *cut_last_name(wchar_t *end) {
    while (end > path && *end != L'\\') end--;
    *end = 0;
    return end;
}

static const wchar_t *arguments(void) {
    const wchar_t *at = GetCommandLineW();
    for (int quoted = 0; *at && (quoted || (*at != L' ' && *at != L'\t')); at++)
        quoted ^= *at == L'"';
    return at;
}

/* The program gets Ctrl-C too, and decides what it means. */
static int __stdcall ignore(uint32_t event) { return 1; }

void start(void) {
    static const char failure[] = "cannot start the program: install its package again\r\n";
    ProcessInformation child;
    uint32_t status = CANNOT_START;

    wchar_t *end = cut_last_name(path + GetModuleFileNameW(0, path, LONGEST_PATH));
    /* The child inherits this, so the environment's runtime wins over an older one in System32. */
    SetDllDirectoryW(path);
    append(append(cut_last_name(end), L"\\"), target);
    append(append(append(append(command, L"\""), path), L"\""), arguments());

    GetStartupInfoW(startup);
    SetConsoleCtrlHandler(ignore, 1);
    if (!CreateProcessW(path, command, 0, 0, 1, 0, 0, 0, startup, &child)) {
        WriteFile(GetStdHandle(STD_ERROR_HANDLE), failure, sizeof failure - 1, &status, 0);
        ExitProcess(CANNOT_START);
    }
    /* Ending the launcher ends the program, but not what the program has started. */
    Handle job = CreateJobObjectW(0, 0);
    limits.flags = KILL_ON_JOB_CLOSE | SILENT_BREAKAWAY_OK;
    SetInformationJobObject(job, EXTENDED_LIMIT_INFORMATION, &limits, sizeof limits);
    AssignProcessToJobObject(job, child.process);

    WaitForSingleObject(child.process, INFINITE);
    GetExitCodeProcess(child.process, &status);
    ExitProcess(status);
}
