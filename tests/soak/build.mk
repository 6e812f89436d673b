.PHONY: soak

## make soak             record puma under load for SOAK_MINUTES=30, in four ways at once, and look for leaks
SOAK_MINUTES ?= 30
soak:
	@scripts/packages install build test
	@$(MAKE) --no-print-directory -s -j$$(nproc) all
	@SOAK_MINUTES=$(SOAK_MINUTES) $(MAKE) --no-print-directory check-e2e END_TO_END=tests/soak/puma_test.rb
