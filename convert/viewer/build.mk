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

$(call objects,convert/viewer/document.c): $(patsubst %,$(CONVERT_GENERATED)/page.%.inc,js css html)
