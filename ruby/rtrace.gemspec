# frozen_string_literal: true

Gem::Specification.new do |spec|
  spec.name = "rtrace"
  spec.version = "0.1.0"
  spec.summary = "Spans, marks, logs and counters for rt-record's captures"
  spec.authors = ["The rtrace project"]
  spec.license = "MIT"
  spec.required_ruby_version = ">= 2.6"
  spec.files = Dir.glob("{lib,sig}/**/*.{rb,rbs}", base: __dir__) - ["lib/rtrace/boot.rb"]
  spec.metadata["rubygems_mfa_required"] = "true"
end
