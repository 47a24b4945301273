# Everything is built under build/, laid out as it is installed.

PREFIX ?= /usr/local
LIBDIR ?= lib
BUILD ?= build
# Or the tests' jobs would fill the history of whoever runs them.
export PIN_HISTORY ?= $(abspath $(BUILD))/history
CFLAGS ?= -O2 -g
VERSION := $(shell awk -F'"' '/define PIN_VERSION/ { print $$2 }' libpin/sys/base.h)

# SANITIZE=1 builds with the address and undefined-behaviour sanitizers, in a folder of its own.
# Linked statically, gcc's two write to the same log.
PLAIN_BUILD := $(BUILD)
ifdef SANITIZE
override BUILD := $(BUILD)/sanitized
override CFLAGS += -O1 -fsanitize=address,undefined -fno-sanitize-recover=all
override LDFLAGS += -static-libasan -static-libubsan
SHARED = 1
endif

# In `make deps demo` the packages must be there before the lines below ask pkg-config about them,
# so they are installed right here, unless this is a dry run.
INSTALL_DEPS = scripts/install-packages packages
ifeq ($(filter deps,$(MAKECMDGOALS))$(findstring n,$(firstword -$(MAKEFLAGS))),deps)
$(if $(shell $(INSTALL_DEPS) >&2 || echo failed),$(error the packages could not be installed))
endif

WARNINGS = -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla -Wwrite-strings \
	-Wstrict-prototypes -Wmissing-prototypes -Wno-format-truncation \
	-Wno-unknown-warning-option $(if $(WERROR),-Werror)
# Other projects' headers are not ours to warn about.
includes = $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags $1))
libraries = $(shell pkg-config --libs $1)

# RHEL 8 and 9 have an older PMIx. Without it, only Open MPI cannot be served. A build that has
# it keeps it, since `sudo make install` runs without the user's PKG_CONFIG_PATH.
PMIX = launcher/agent/wireup/pmix
HAS_PMIX := $(or $(shell pkg-config --exists 'pmix >= 4' && echo yes),\
	$(wildcard $(BUILD)/obj/$(PMIX)/*.o))

# Without libdw, there are no stacks.
NO_UNWINDER = $(call objects,launcher/unwind/absent.c)
UNWINDER = $(filter-out $(NO_UNWINDER),$(call objects,launcher/unwind/*.c))
HAS_LIBDW := $(shell pkg-config --exists libdw && echo yes)

PIN_CPPFLAGS := -I. -D_GNU_SOURCE \
	$(call includes,hwloc json-c libevent_core $(if $(HAS_PMIX),pmix) $(if $(HAS_LIBDW),libdw))
PIN_CFLAGS = -std=gnu11 -fPIC -fvisibility=hidden $(WARNINGS)
LIBS = -Wl,--as-needed $(call libraries,hwloc json-c libevent_core ncursesw) -ldl -lrt -pthread

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $1))
NO_UDEV = $(call objects,libpin/topo/no_udev.c)
LIBPIN = $(filter-out $(NO_UDEV),$(call objects,libpin/*/*.c))
PIND = $(call objects,daemon/*.c daemon/*/*.c)
PINCTL = $(call objects,pinctl/*.c pinctl/*/*.c)
PINRUN = $(filter-out $(call objects,$(if $(HAS_PMIX),$(PMIX)_absent.c,$(PMIX)/*.c)) \
	$(if $(HAS_LIBDW),$(NO_UNWINDER),$(UNWINDER)),\
	$(call objects,launcher/*.c launcher/*/*.c launcher/*/*/*.c launcher/*/*/*/*.c))

PROGRAMS = $(addprefix $(BUILD)/bin/,pind pinctl pinrun)
LIBRARY = $(BUILD)/lib/libpin.so.0

.PHONY: all deps clean check check-unit
.DELETE_ON_ERROR:

all: $(PROGRAMS) $(LIBRARY)

NEEDED = 'hwloc >= 2.1' 'hwloc < 3' 'json-c >= 0.13' 'libevent_core >= 2.1.8' ncursesw
$(BUILD)/obj/libraries-found:
	@pkg-config --print-errors --exists $(NEEDED) || { echo "Pin needs $(NEEDED):" \
		"install their development packages, or name their folders in PKG_CONFIG_PATH" >&2; exit 1; }
	$(if $(HAS_PMIX),,@echo "Building without PMIx 4: pinrun will not start Open MPI programs." \
		"See man/pin-install.7." >&2)
	$(if $(HAS_LIBDW),,@echo "Building without libdw: Pin will show no stacks." >&2)
	@mkdir -p $(@D) && touch $@

$(BUILD)/obj/%.o: %.c | $(BUILD)/obj/libraries-found
	@mkdir -p $(@D)
	$(CC) $(PIN_CPPFLAGS) $(CPPFLAGS) $(PIN_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/libpin.a: $(LIBPIN)
$(BUILD)/obj/programs.a: $(filter-out %/main.o,$(PIND) $(PINCTL) $(PINRUN))
$(BUILD)/obj/libpin.a $(BUILD)/obj/programs.a:
	rm -f $@ && $(AR) qcs $@ $^

# Loading these three takes a sixth of a short launch, so the programs have them linked in, unless
# SHARED is set or their archives are missing or need more. hwloc's plugins and PMIx are given its
# objects, and must not work on them with another release's code. So a program exports hwloc's
# functions and bears its soname, for which the dynamic linker then loads no second copy.
archive = $(shell pkg-config --variable=libdir $1)/lib$(1:lib%=%).a
ARCHIVES = -Wl,--whole-archive $(foreach name,hwloc json-c libevent_core,$(call archive,$(name))) \
	-Wl,--no-whole-archive $(NO_UDEV) -rdynamic -Wl,--exclude-libs,libjson-c.a:libevent_core.a \
	-Wl,-soname,libhwloc.so.15
LINKED_IN = $(if $(SHARED),,$(if $(shell echo 'int main(void) { return 0; }' | \
	$(CC) $(LDFLAGS) -o /dev/null -xc - -xnone $(ARCHIVES) $(LIBS) 2>/dev/null && echo yes),$(ARCHIVES)))

$(BUILD)/bin/pind: $(PIND) $(BUILD)/obj/libpin.a
$(BUILD)/bin/pinctl: $(PINCTL) $(BUILD)/obj/libpin.a
$(BUILD)/bin/pinrun: $(PINRUN) $(BUILD)/obj/libpin.a
$(PROGRAMS): | $(NO_UDEV)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,-z,now -o $@ $^ $(LINKED_IN) $(LIBS)

# It holds only what the public functions need.
$(LIBRARY): libpin/pin.map $(BUILD)/obj/libpin/client/pin.o $(BUILD)/obj/libpin.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(@F),--version-script,$< -o $@ \
		$(filter-out $<,$^) $(LIBS)
	ln -sf $(@F) $(basename $@)

# The names that pinrun answers to, and the module file that switches them on.
COMPAT_NAMES = mpirun mpiexec mpiexec.hydra mpirun_rsh oshrun
LINKS = $(BUILD)/bin/mpiexec.pin $(COMPAT_NAMES:%=$(BUILD)/compat/%)
MODULEFILE = $(BUILD)/share/modulefiles/pin

all: $(LINKS) $(MODULEFILE)

$(LINKS): | $(BUILD)/bin/pinrun
	@mkdir -p $(@D)
	ln -sfr $| $@

$(MODULEFILE): scripts/modulefile
	install -D -m 644 $< $@

# The job hooks get copied to where a batch system wants them, so they hold pinctl's full path.
HOOKS = $(patsubst daemon/%,%,$(wildcard $(addprefix daemon/hooks/,torque/* slurm/* openpbs/*.py)))

all: $(HOOKS:%=$(BUILD)/%)

$(BUILD)/hooks/%: daemon/hooks/%
	sed 's|@PREFIX@|$(abspath $(BUILD))|' $< | install -D /dev/stdin $@

deps:
	@$(INSTALL_DEPS)

# Installing

.PHONY: install uninstall dist
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export LIBDIR := $(LIBDIR)

install: all
	scripts/install add $(BUILD) $(VERSION)

uninstall:
	scripts/install remove $(BUILD) $(VERSION)

# The files that git tracks. One commit gives the same bytes, whoever packs it and when.
dist:
	@mkdir -p $(BUILD)
	git ls-files -z >$(BUILD)/dist.list
	tar -c -I 'gzip -9n' -f $(BUILD)/pin-$(VERSION).tar.gz --format=ustar --mode=u+w,go-w,a+rX \
		--owner=0 --group=0 --numeric-owner --mtime=@$$(git log -1 --format=%ct) \
		--transform='s|^|pin-$(VERSION)/|S' --null -T $(BUILD)/dist.list

# Tests

UNIT_TESTS = $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))

$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/obj/programs.a $(BUILD)/obj/libpin.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) $(call libraries,cmocka)

check: check-unit

check-unit: $(UNIT_TESTS)
	set -e; for test in $^; do $$test; done

# Fuzzing. `make check` runs each target on its seeds, and `make fuzz` under libFuzzer. FUZZ takes
# the names of targets: make -j2 fuzz FUZZ='pmi link' FUZZ_SECONDS=60
FUZZ_TARGETS = $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ ?= $(FUZZ_TARGETS)
FUZZ_SECONDS ?= 600
FUZZ_MAIN = replay
FUZZ_PROGRAMS = $(FUZZ_TARGETS:%=$(BUILD)/tests/fuzz/%)

$(FUZZ_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/%_fuzz.o $(call objects,$(patsubst %,tests/fuzz/%.c,\
		$(FUZZ_MAIN) input stand_ins machine launch pind reply)) $(BUILD)/obj/programs.a \
		$(BUILD)/obj/libpin.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) \
		$$(sed -n 's/^STAND_IN([^,]*, \([a-z_]*\)).*/-Wl,--wrap=\1/p' tests/fuzz/stand_ins.c)

.PHONY: fuzz fuzz-programs $(FUZZ:%=fuzz-%)
fuzz-programs:
	+$(MAKE) BUILD=$(PLAIN_BUILD)/fuzz SANITIZE= CC=clang WARNINGS= FUZZ_MAIN=mutate \
		LDFLAGS=-fsanitize=fuzzer \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all' \
		$(FUZZ:%=$(PLAIN_BUILD)/fuzz/tests/fuzz/%)

fuzz: $(FUZZ:%=fuzz-%)
$(FUZZ:%=fuzz-%): fuzz-%: fuzz-programs
	tests/fuzz/run $(PLAIN_BUILD)/fuzz/tests/fuzz/$* $(FUZZ_SECONDS)

# A program that includes omp.h is built with OpenMP.
openmp = $(shell grep -qs '<omp\.h>' $1 && echo -fopenmp)

# MPI programs are built against Debian's two libraries and those under PIN_TEST_MPI_ROOT. They take
# no CFLAGS, because a sanitizer would report on the libraries.
MPI_NAMES = openmpi4 mpich4 $(if $(PIN_TEST_MPI_ROOT),openmpi5 mpich5 mvapich intel)
mpi_prefix = -isystem $(PIN_TEST_MPI_ROOT)/$1/include -L$(PIN_TEST_MPI_ROOT)/$1/lib \
	-Wl,-rpath,$(abspath $(PIN_TEST_MPI_ROOT))/$1/lib -lmpi
MPI_openmpi4 = $(call includes,ompi-c) $(call libraries,ompi-c)
MPI_mpich4 = $(call includes,mpich) -lmpich
# Intel's runtime has no header, but MPICH's binary interface.
MPI_intel = $(call includes,mpich) $(call mpi_prefix,intel)
mpi_builds = $(MPI_NAMES:%=$(BUILD)/tests/mpi/%/$1)

MPI_SOURCES = $(wildcard examples/*.c tests/mpi/*.c) $(addprefix tests/programs/,probe.c dynamic.c)
$(foreach source,$(MPI_SOURCES),$(eval \
	$(call mpi_builds,$(basename $(notdir $(source)))): $(source) $(wildcard $(dir $(source))*.h)))
$(BUILD)/tests/mpi/%:
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -O2 -g $(call openmp,$^) $(WARNINGS) -o $@ $(filter %.c,$^) \
		$(or $(MPI_$(*D)),$(call mpi_prefix,$(*D))) -lm

DIFF_PROGRAMS = $(patsubst %.c,$(BUILD)/%,$(wildcard tests/diff/*.c))
TEST_PROGRAMS = $(patsubst %.c,$(BUILD)/%,$(filter-out $(MPI_SOURCES),$(wildcard tests/programs/*.c)))
BENCH_PROGRAMS = $(patsubst %.c,$(BUILD)/%,$(wildcard tests/bench/*.c))

$(BUILD)/obj/tests/%.o: PIN_CFLAGS += $(call openmp,$<)
$(TEST_PROGRAMS) $(BENCH_PROGRAMS) $(DIFF_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/%.o \
		$(BUILD)/obj/programs.a $(BUILD)/obj/libpin.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(call openmp,$*.c) $(LDFLAGS) -o $@ $^ $(LIBS)

.PHONY: mpi-probes e2e-programs check-e2e test-programs
mpi-probes: $(call mpi_builds,probe) $(call mpi_builds,dynamic) $(call mpi_builds,stuck)

check: check-e2e

# E2E takes the arguments of bats, and E2E_PART side-by-side or alone, if not both are wanted.
E2E ?= tests/e2e
E2E_PART ?= all
EXAMPLES = $(patsubst examples/%.c,$(BUILD)/tests/mpi/openmpi4/%,$(wildcard examples/*.c))
NVML = $(BUILD)/tests/nvml/libnvidia-ml.so.1
e2e-programs: all mpi-probes $(call mpi_builds,halo) $(TEST_PROGRAMS) $(FUZZ_PROGRAMS) $(EXAMPLES) $(NVML)
	$(if $(SANITIZE),+$(MAKE) SANITIZE= BUILD=$(PLAIN_BUILD) $@)

$(NVML): tests/nvml/stand_in.c
	@mkdir -p $(@D)
	$(CC) $(PIN_CPPFLAGS) $(PIN_CFLAGS) -fvisibility=default -Wno-missing-prototypes -O2 -shared \
		-o $@ $<

check-e2e: e2e-programs
	PIN_TEST_BUILD=$(abspath $(BUILD)) tests/e2e/run $(E2E_PART) $(E2E)

# All that the suites need, for building it at once with -j.
test-programs: e2e-programs $(UNIT_TESTS)

# CLUSTER and GUEST take the arguments of bats: make check-cluster CLUSTER=tests/cluster/faults.bats
.PHONY: check-cluster check-guest
CLUSTER ?= tests/cluster
check-cluster: all mpi-probes $(BUILD)/tests/cluster/pretend_tm.so
	PIN_TEST_BUILD=$(abspath $(BUILD)) RIG_KEEP=$(abspath $(BUILD)) tests/cluster/run $(CLUSTER)

$(BUILD)/tests/cluster/pretend_tm.so: PIN_CFLAGS += -fvisibility=default
$(BUILD)/tests/%.so: tests/%.c
	@mkdir -p $(@D)
	$(CC) $(PIN_CPPFLAGS) $(PIN_CFLAGS) -O2 -shared -o $@ $< -ldl

GUEST ?= tests/guest
check-guest: all mpi-probes $(BUILD)/tests/guest/faulty_card.so
	PIN_TEST_BUILD=$(abspath $(BUILD)) tests/guest/rig bats $(GUEST)

# VERSIONS takes oldest or newest, if not both are wanted.
.PHONY: check-versions
check-versions: all mpi-probes
	tests/versions/check $(BUILD) $(VERSIONS)

# Takes many minutes, and needs root. Each file of tests/package can also be given to bats alone.
.PHONY: check-package
check-package:
	@$(INSTALL_DEPS) tests/guest/packages tests/package/tools
	+$(MAKE) check-guest GUEST=tests/guest/slow
	bats --timing tests/package </dev/null

# DIFF takes options, and a pattern for the titles: make check-diff DIFF='-l mpich4 SIG'
.PHONY: check-diff
check-diff: all mpi-probes $(call mpi_builds,habits) $(DIFF_PROGRAMS)
	PIN_TEST_BUILD=$(abspath $(BUILD)) /usr/bin/python3 -B tests/diff/compare.py $(DIFF)

.PHONY: check-apps storm demo bench lint
check-apps: all $(call mpi_builds,halo) $(call mpi_builds,hybrid)
	PIN_TEST_BUILD=$(abspath $(BUILD)) bats tests/apps </dev/null

# STORM takes options: make storm STORM='--launches 500 --seed 2'
storm: all $(call mpi_builds,probe) $(BUILD)/tests/programs/storm_rank
	PIN_TEST_BUILD=$(abspath $(BUILD)) tests/programs/storm.py $(STORM)

demo: all $(BUILD)/tests/mpi/openmpi4/halo
	@examples/demo $(BUILD)/bin $(BUILD)/tests/mpi/openmpi4/halo

# BENCH takes the names of topics, and options: make bench BENCH=--help
# It needs the system's Python, since conda's has no pidfd.
bench: all mpi-probes $(foreach name,halo threaded transfers,$(call mpi_builds,$(name))) \
		$(BENCH_PROGRAMS)
	@PIN_TEST_BUILD=$(abspath $(BUILD)) /usr/bin/python3 -B tests/bench $(BENCH)

# FILES takes files and folders, and LINTERS quick or slow (clang-tidy), if not all are wanted.
lint:
	@CFLAGS='-std=gnu11 -fopenmp -Ilibpin/include $(PIN_CPPFLAGS) $(call includes,mpich)' \
		scripts/lint $(FILES)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
