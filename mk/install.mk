# `make install` and `make uninstall` honour PREFIX and DESTDIR. `make dist` packs the source, and
# `make deb` a Debian package, both into the build folder.

PREFIX ?= /usr/local
# Who answers for the Debian package. Debian's own tools take the same two variables.
export MAINTAINER ?= $(or $(DEBFULLNAME),Local build) <$(or $(DEBEMAIL),root@localhost)>
INSTALL_ROOT = $(DESTDIR)$(PREFIX)
DIST_NAME := hearth-$(VERSION)
DIST_FILES = $(wildcard Makefile README.md LICENSE $(ROOMS) docs man mk tests .ci .clang-* \
	.gitignore .gitattributes .ruff.toml)
DEB_ROOT = $(BUILD)/deb/debian/hearth

# Each is a file of ours, a colon, and its place under the prefix.
INSTALLED_DATA = man/hearth.1:share/man/man1/hearth.1 \
	man/hearth.conf.5:share/man/man5/hearth.conf.5 \
	man/completion/hearth.bash:share/bash-completion/completions/hearth \
	man/completion/_hearth:share/zsh/site-functions/_hearth \
	man/completion/hearth.fish:share/fish/vendor_completions.d/hearth.fish \
	$(foreach page,LICENSE $(wildcard README.md docs/*),$(page):share/doc/hearth/$(page))

UNIT = $(INSTALL_ROOT)/share/systemd/user/hearth.service

.PHONY: install uninstall dist deb

install: $(BUILD)/hearth
	install -D -m 755 $< '$(INSTALL_ROOT)/bin/hearth'
	@set -e; for pair in $(INSTALLED_DATA); do \
		install -D -m 644 "$${pair%%:*}" '$(INSTALL_ROOT)'/"$${pair#*:}"; done
	@sed 's|/usr/local|$(PREFIX)|' mk/hearth.service | install -D -m 644 /dev/stdin '$(UNIT)'

uninstall:
	rm -f '$(INSTALL_ROOT)/bin/hearth' '$(UNIT)'
	@for pair in $(INSTALLED_DATA); do rm -f '$(INSTALL_ROOT)'/"$${pair#*:}"; done
	@rm -rf '$(INSTALL_ROOT)/share/doc/hearth'

dist:
	@mkdir -p $(BUILD)
	tar -czf $(BUILD)/$(DIST_NAME).tar.gz --sort=name --owner=0 --group=0 --exclude=__pycache__ \
		--transform='s,^,$(DIST_NAME)/,S' $(DIST_FILES)

# OpenBLAS and LAPACKE are opened at run time, so dpkg-shlibdeps cannot see them.
deb: $(BUILD)/hearth
	@rm -rf $(BUILD)/deb
	@umask 022 && $(MAKE) -s install PREFIX=/usr DESTDIR=$(DEB_ROOT)
	@set -e; cd $(DEB_ROOT)/usr; strip bin/hearth; gzip -9n share/man/*/*; \
		mkdir -m 755 lib; mv share/systemd lib; \
		mv share/zsh/site-functions share/zsh/vendor-completions; \
		mv share/doc/hearth/LICENSE share/doc/hearth/copyright
	@set -e; cd $(BUILD)/deb; touch debian/control; install -d -m 755 debian/hearth/DEBIAN; \
	linked=$$(dpkg-shlibdeps -O debian/hearth/usr/bin/hearth); \
	printf '%s\n' 'Package: hearth' 'Version: $(VERSION)' \
		"Architecture: $$(dpkg --print-architecture)" "Maintainer: $$MAINTAINER" \
		"Installed-Size: $$(du -sk debian/hearth/usr | cut -f1)" \
		"Depends: $${linked#*=}, libopenblas0, liblapacke, ca-certificates" \
		'Section: utils' 'Priority: optional' \
		'Description: terminal chat with its own sparse inference engine' \
		' Hearth runs language models that are too big for the GPU by keeping the' \
		' neurons that fire often there, and skipping those that will not fire.' \
		>debian/hearth/DEBIAN/control
	dpkg-deb --root-owner-group --build $(DEB_ROOT) $(BUILD)
