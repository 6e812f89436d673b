# frozen_string_literal: true

# What rt-record puts in RUBYOPT. Every Ruby that the command starts runs this, so it must never stop one.
begin
  require File.expand_path("../rtrace_agent.so", __dir__) if RUBY_ENGINE == "ruby"
rescue LoadError => e
  warn "rtrace: process #{Process.pid} isn't traced: #{e.message}"
end
