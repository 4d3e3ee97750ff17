/* lister.exe LIBRARY LIST DESCRIBE OUTPUT
 *
 * Writes a library's operators as strings that each end in a zero byte: their number, and for each
 * its name, description and number of arguments, then every argument's name, type and description.
 */
#include <stdio.h>
#include <windows.h>

typedef const char *Text;
typedef int (*List)(unsigned *, void ***);
typedef int (*Describe)(void *, Text *, Text *, unsigned *, Text **, Text **, Text **, Text *,
                        Text *);

static void put(FILE *file, Text text) { fprintf(file, "%s%c", text ? text : "", 0); }

int main(int count, char **words) {
    if (count != 5) return 2;
    HMODULE library = LoadLibraryA(words[1]);
    List list = library ? (List)(void *)GetProcAddress(library, words[2]) : NULL;
    Describe describe = list ? (Describe)(void *)GetProcAddress(library, words[3]) : NULL;
    if (!describe) {
        fprintf(stderr, "error %lu\n", GetLastError());
        return 1;
    }
    unsigned total;
    void **operators;
    FILE *file = fopen(words[4], "wb");
    if (!file || list(&total, &operators)) return 1;
    fprintf(file, "%u%c", total, 0);
    for (unsigned i = 0; i < total; i++) {
        Text name, description, *names, *types, *notes, variadic, result;
        unsigned arguments;
        if (describe(operators[i], &name, &description, &arguments, &names, &types, &notes,
                     &variadic, &result))
            return 1;
        put(file, name);
        put(file, description);
        fprintf(file, "%u%c", arguments, 0);
        for (unsigned j = 0; j < arguments; j++) {
            put(file, names[j]);
            put(file, types[j]);
            put(file, notes[j]);
        }
    }
    /* A library's own threads may hang an orderly exit. */
    return !TerminateProcess(GetCurrentProcess(), fclose(file) != 0);
}
