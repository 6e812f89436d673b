# frozen_string_literal: true

require "recording"

# For tests that change the files of the Ruby that they record.
module RubyCopy
  # The libruby that the recorded Ruby loads, or nil if it is linked statically.
  LIBRARY = IO.popen([RecordingTest::RUBY, "--disable-gems", "-e", "print File.read('/proc/self/maps')"],
                     &:read)[%r{/.*/libruby.*}]

  # Copies the program and its library to the scratch directory, and returns the library's path.
  def copy_ruby
    need LIBRARY, "a Ruby with a shared library"
    FileUtils.mkdir([path("bin"), path("lib")])
    FileUtils.cp(RecordingTest::RUBY, path("bin/ruby"))
    soname = execute("readelf", "-d", LIBRARY).out[/soname: \[(.*)\]/, 1]
    path("lib/#{soname}").tap { |library| FileUtils.cp(LIBRARY, library) }
  end

  # A command line for the Ruby under test, changed to run the copy.
  def with_copy(command)
    load_path = execute(RecordingTest::RUBY, "--disable-gems", "-e", "print $:.join(':')").out
    ["env", "LD_LIBRARY_PATH=#{path('lib')}:#{File.dirname(LIBRARY)}", "RUBYLIB=#{load_path}",
     path("bin/ruby"), *command.drop(1)]
  end

  # Changes the version that a library gives to one that has no built-in layout.
  def disguise(library)
    bytes = File.binread(library)
    assert bytes.gsub!("\0#{RecordingTest::VERSION}\0", "\0#{RecordingTest::VERSION.to_s.sub(/\d/, '1')}\0")
    File.binwrite(library, bytes)
  end

  # Up to 3.2 Ruby installs its internal headers, for MJIT. Returns an ELF file with their debug information.
  def compile_headers
    folder = execute(RecordingTest::RUBY, "-e", "print RbConfig::CONFIG['rubyarchhdrdir']").out
    header = Dir.glob("#{folder}/rb_mjit_min_header-*.h").first
    need header, "Ruby's development headers"
    execute!("cc", "-w", "-g", "-fno-eliminate-unused-debug-types", "-shared", "-fPIC", "-nostdlib",
             "-x", "c", header, "-o", "headers.so")
    path("headers.so")
  end

  # Returns an ELF file whose debug information has the name of a struct in `shared`.
  def compile_sharing(shared)
    { "one" => "int", "two" => "long" }.each do |name, type|
      File.write(path("#{name}.c"), "#include <stdio.h>\nFILE *file; struct unlike { #{type} own; } it;\n")
      execute!("cc", "-g", "-shared", "-fPIC", "#{name}.c", "-o", name)
    end
    execute!("dwz", "-m", shared, "one", "two")
    path("one")
  end

  def add_debug_information(library, source = compile_headers)
    sections = execute!("readelf", "-SW", source).scan(/\.debug_\w+|\.gnu_debugaltlink/).uniq
    execute!("objcopy", *sections.map { |name| "--dump-section=#{name}=section#{name}" }, source)
    execute!("objcopy", "--strip-debug", library)
    execute!("objcopy", *sections.map { |name| "--add-section=#{name}=section#{name}" }, library)
  end

  # For `ruby("states", "four")`.
  def assert_four_threads
    assert_equal ["main", "popper", "sleeper", "spinner with a name past fifteen bytes"], threads.keys.sort
    assert_operator part(threads["sleeper"], "blocked_ns"), :>, 0.9
    stacks = folded("app.rtf", "--profile", "wall")
    ["Object#spin", "Kernel#sleep", "Thread::Queue#pop", "Thread#join"].each do |frame|
      assert_operator seconds_in(stacks, frame), :>, 0, frame
    end
  end

  private

  def execute!(*command)
    result = execute(*command)
    assert_equal 0, result.status, result.err
    result.out
  end
end
