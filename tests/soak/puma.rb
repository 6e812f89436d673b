# frozen_string_literal: true

# The sample's cluster, with the config.ru beside this file. Puma keeps the first rackup that it is given.
rackup File.join(__dir__, "config.ru")
sample = File.expand_path("../../samples/rails/puma.rb", __dir__)
instance_eval(File.read(sample), sample)
