# Git's config.mak for a quick build with MinGW-w64: no network, no translations and no optimisation.
CC = x86_64-w64-mingw32-gcc
AR = x86_64-w64-mingw32-ar
RC = x86_64-w64-mingw32-windres -O coff
CFLAGS = -O0 -pipe -w $(FIRST_HEADER)
LDFLAGS = -static -s -L.
COMPUTE_HEADER_DEPENDENCIES = no
NO_CURL = 1
NO_EXPAT = 1
NO_GETTEXT = 1
NO_ICONV = 1
NO_OPENSSL = 1
USE_GETTEXT_SCHEME =
USE_LIBPCRE =
USE_NED_ALLOCATOR =

# Most of the time would go into reading the headers of Windows again for each file.
%.o: FIRST_HEADER = -include first.h
compat/%.o: FIRST_HEADER =

# Git spells three headers in a case that only Windows finds. user32 is loaded late, since Wine is slow to start it.
headers:
	echo '#include <ntsecapi.h>' >NTSecAPI.h
	echo '#include <psapi.h>' >Psapi.h
	echo '#include <tlhelp32.h>' >tlHelp32.h
	printf '%s\n' 'LIBRARY user32.dll' EXPORTS DispatchMessageA MsgWaitForMultipleObjects PeekMessageA TranslateMessage >user32.def
	x86_64-w64-mingw32-dlltool --input-def user32.def --output-delaylib libuser32.a
	echo '#include "git-compat-util.h"' >first.h
	$(CC) $(ALL_CFLAGS) first.h
