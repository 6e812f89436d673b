## make test-packages    man pages, completion, and make dist, deb and static, each in use; some need root
## make test-fresh       the README's two commands as a new user, in a fresh Debian 12; needs root
.PHONY: test-packages test-fresh
PACKAGE_TESTS ?= $(wildcard tests/packages/*_test.rb)

test-packages:
	@scripts/packages install build test packaging
	@$(MAKE) --no-print-directory -s -j$$(nproc) all static deb dist
	@$(MAKE) --no-print-directory check-e2e END_TO_END='$(PACKAGE_TESTS)'

test-fresh:
	@scripts/packages install packaging
	@tests/packages/fresh
