/* Sets a bundle's variables and starts a program that lies deeper, with its own DLLs.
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
#define ALTERED_SEARCH_PATH 8
#define SETTINGS 4096
#define BUNDLE 1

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
typedef struct {
    uint16_t length, room;
    wchar_t *text;
} String;
typedef struct {
    uint32_t header[4];
    Handle console_and_streams[5];
    String folder;
    Handle folder_handle;
    String dll_path, image, command;
} ProcessParameters;
typedef struct {
    uint32_t length;
    Handle process, thread, rest[16];
} CreatedProcess;

API(int) AssignProcessToJobObject(Handle, Handle);
API(Handle) CreateJobObjectW(void *, const wchar_t *);
API(int) CreateProcessW(const wchar_t *, wchar_t *, void *, void *, int, uint32_t, void *,
                        const wchar_t *, void *, ProcessInformation *);
API(void) ExitProcess(uint32_t);
API(wchar_t *) GetCommandLineW(void);
API(uint32_t) GetEnvironmentVariableW(const wchar_t *, wchar_t *, uint32_t);
API(int) GetExitCodeProcess(Handle, uint32_t *);
API(uint32_t) GetModuleFileNameW(Handle, wchar_t *, uint32_t);
API(Handle) GetModuleHandleW(const wchar_t *);
API(void *) GetProcAddress(Handle, const char *);
API(void) GetStartupInfoW(void *);
API(Handle) GetStdHandle(uint32_t);
API(uint32_t) ResumeThread(Handle);
API(int) SetConsoleCtrlHandler(int(__stdcall *)(uint32_t), int);
API(int) SetDllDirectoryW(const wchar_t *);
API(int) SetEnvironmentVariableW(const wchar_t *, const wchar_t *);
API(int) SetInformationJobObject(Handle, int, void *, uint32_t);
API(uint32_t) WaitForSingleObject(Handle, uint32_t);
API(int) WriteFile(Handle, const void *, uint32_t, uint32_t *, void *);

/* Strings that `windows_launcher.py` fills in, up to an empty one:
 * - the bundle's path below conda's `Library`, or nothing if the launcher lies in the bundle;
 * - the program's path in the bundle;
 * - for each variable, `=` (set), `?` (set if unset) or `+` (prepend) with its name, and its value.
 */
wchar_t settings[SETTINGS] = L"<settings>";

static wchar_t path[LONGEST_PATH + SETTINGS], command[3 * LONGEST_PATH + SETTINGS];
static Handle startup[17];
static JobLimits limits;

static wchar_t *append(wchar_t *end, const wchar_t *text) {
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

/* A child inherits both. The first puts the folder before System32, whose runtime may be older. */
static void search_first(const wchar_t *folder) {
    SetDllDirectoryW(folder);
    wchar_t *end = append(append(command, folder), L";");
    if (GetEnvironmentVariableW(L"PATH", end, LONGEST_PATH) < LONGEST_PATH)
        SetEnvironmentVariableW(L"PATH", command);
}

static const wchar_t *next(const wchar_t *text) {
    while (*text++) {}
    return text;
}

/* `path` is the bundle's folder. */
static void set_variable(wchar_t how, const wchar_t *name, const wchar_t *value) {
    int is_set = GetEnvironmentVariableW(name, 0, 0) > 1;
    wchar_t *end = command;
    if (how == L'?' && is_set) return;
    for (; *value && end < command + LONGEST_PATH; value++) {
        if (*value == BUNDLE) end = append(end, path);
        else *end++ = *value;
    }
    *end = 0;
    if (how == L'+' && is_set) GetEnvironmentVariableW(name, append(end, L";"), LONGEST_PATH);
    SetEnvironmentVariableW(name, command);
}

/* Wine's CreateProcess does not hand the DLL directory on, so its own runtime would win. */
static int create_under_wine(Handle ntdll, ProcessInformation *child) {
    typedef int32_t(__stdcall * GetPath)(wchar_t *, uint32_t, wchar_t **, wchar_t **);
    typedef uint8_t(__stdcall * ToNtPath)(wchar_t *, String *, void *, void *);
    typedef int32_t(__stdcall * Create)(String *, uint32_t, ProcessParameters *, void *, void *,
                                        Handle, uint8_t, Handle, Handle, CreatedProcess *);
    void **(__stdcall * peb)(void) = GetProcAddress(ntdll, "RtlGetCurrentPeb");
    void(__stdcall * set)(String *, wchar_t *) = GetProcAddress(ntdll, "RtlInitUnicodeString");
    GetPath get_path = GetProcAddress(ntdll, "LdrGetDllPath");
    ToNtPath to_nt_path = GetProcAddress(ntdll, "RtlDosPathNameToNtPathName_U");
    Create create = GetProcAddress(ntdll, "RtlCreateUserProcess");
    ProcessParameters *parameters = peb()[4];
    CreatedProcess created;
    String image;
    wchar_t *folders, *unused;

    if (get_path(path, ALTERED_SEARCH_PATH, &folders, &unused) || !to_nt_path(path, &image, 0, 0))
        return 0;
    set(&parameters->dll_path, folders);
    set(&parameters->image, path);
    set(&parameters->command, command);
    if (create(&image, 0, parameters, 0, 0, 0, 1, 0, 0, &created)) return 0;
    ResumeThread(created.thread);
    child->process = created.process;
    return 1;
}

static int create(ProcessInformation *child) {
    Handle ntdll = GetModuleHandleW(L"ntdll.dll");
    if (GetProcAddress(ntdll, "wine_get_version")) return create_under_wine(ntdll, child);
    GetStartupInfoW(startup);
    return CreateProcessW(path, command, 0, 0, 1, 0, 0, 0, startup, child);
}

void start(void) {
    static const char failure[] = "cannot start the program: unpack or install it again\r\n";
    ProcessInformation child;
    uint32_t status = CANNOT_START;

    wchar_t *end = cut_last_name(path + GetModuleFileNameW(0, path, LONGEST_PATH));
    const wchar_t *target = next(settings);
    if (*settings) {
        search_first(path);
        end = append(append(cut_last_name(end), L"\\"), settings);
    }
    for (const wchar_t *at = next(target); *at; at = next(next(at)))
        set_variable(*at, at + 1, next(at));
    append(append(end, L"\\"), target);
    append(append(append(append(command, L"\""), path), L"\""), arguments());

    SetConsoleCtrlHandler(ignore, 1);
    if (!create(&child)) {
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
