FLAGS_convert += -Iconvert/viewer
CONVERT_SOURCES += $(wildcard convert/viewer/*.c)

# The page's scripts share one scope. Only main.js runs anything as it loads, so it comes last.
PAGE := convert/viewer/page
PAGE_SCRIPTS := $(filter-out $(PAGE)/main.js,$(sort $(wildcard $(PAGE)/*.js))) $(wildcard $(PAGE)/main.js)

# The folder is a prerequisite so that a removed file is noticed.
$(CONVERT_GENERATED)/page.js: $(PAGE_SCRIPTS) $(PAGE)
	@mkdir -p $(@D)
	{ echo '"use strict";'; cat $(PAGE_SCRIPTS); } >$@

$(CONVERT_GENERATED)/page.css $(CONVERT_GENERATED)/page.html: $(CONVERT_GENERATED)/page.%: $(wildcard $(PAGE)/page.*) $(PAGE)
	@mkdir -p $(@D)
	{ echo; cat /dev/null $(wildcard $(PAGE)/page.$*); } >$@

$(CONVERT_GENERATED)/page.%.inc: $(CONVERT_GENERATED)/page.%
	od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@

# The page's policy names its script and its style by their digests. macOS has only shasum.
$(CONVERT_GENERATED)/page.%.sha256: $(CONVERT_GENERATED)/page.%
	digest=$$(sha256sum <$< 2>/dev/null || shasum -a 256 <$<) && echo "$${digest%% *}" | sed 's/../0x&,/g' >$@

$(call objects,convert/viewer/document.c): \
	$(addprefix $(CONVERT_GENERATED)/page.,js.inc css.inc html.inc js.sha256 css.sha256)
