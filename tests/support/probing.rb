# frozen_string_literal: true

require "native_tracing"

# The base of the tests of --probe.
class ProbingTest < NativeTracingTest
  SOURCES = File.join(ROOT, "tests/programs/probes")
  SALE = "usdt:shop:sale(str item,int count)"
  # The recorder then takes the kernel for one without links of many uprobes, cookies or sleeping.
  AS_OLD_KERNEL = %w[setarch --uname-2.6].freeze

  def setup
    super
    need ROOT_USER, "root, for BPF"
  end

  def shop
    build(File.join(SOURCES, "shop.c"), "-ldl")
  end

  def plugin
    build(File.join(SOURCES, "plugin.c"), "-shared", "-fPIC")
  end

  def probes(*specs)
    ["--rate", "0", "--flush", "50ms", *specs.flat_map { |spec| ["--probe", spec] }]
  end

  def events(*kinds)
    CaptureReader.read(path("app.rtf")).events(*kinds)
  end

  # The arguments of each hit of that probe.
  def hits(name)
    events(:probe).select { |hit| hit[:name] == name }.map { |hit| hit[:arguments].to_s }
  end

  def counts(name)
    hits(name).group_by(&:itself).transform_values(&:size)
  end

  def wait_for_hit(text)
    wait_until("a hit has #{text}") { tool("rt-analyze", "probes", "app.rtf").out.include?(text) }
  end

  def need_ruby_probes
    library = `#{RUBY} --disable-gems -e 'print File.read("/proc/self/maps")'`[%r{/.*/libruby.*}] || RUBY
    need execute("readelf", "-n", library).out.include?("object__create"), "a Ruby built with --enable-dtrace"
    library
  end
end
