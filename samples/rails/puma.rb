# frozen_string_literal: true

# PORT=0 takes any free port.
bind "tcp://127.0.0.1:#{ENV.fetch('PORT', 9292)}"
environment "production"
rackup File.join(__dir__, "config.ru")
workers 2
threads 4, 4
preload_app!
