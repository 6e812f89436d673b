# frozen_string_literal: true

require "helper"
require "capture_reader"

# What a capture holds, in the lines that tests/tools/dump_capture.c prints, from either reader.
module Listing
  Contents = Struct.new(:runs, :damage)
  Run = Struct.new(:id, :rows, :events, :functions)

  module_function

  def from_dump(output)
    lines = output.lines(chomp: true)
    runs = lines.drop_while { |line| !line.start_with?("run ") }.slice_before(/^run /).map do |run|
      rows = run.grep(/^(clocks|meta|fact|process|thread) /).reverse.uniq { |row| row.split.first(2) }
      Run.new(tagged(run, "run").first, rows.sort, tagged(run, "event"), tagged(run, "method").uniq.sort)
    end
    Contents.new(runs, tagged(lines, "damage").map(&:to_sym))
  end

  def tagged(lines, tag)
    lines.grep(/^#{tag} /) { |line| line.delete_prefix("#{tag} ") }
  end

  def from_capture(capture)
    runs = capture.runs.map do |run|
      Run.new(run.id, rows(run).sort, run.events.map { |event| event(event) }, functions(run).sort)
    end
    Contents.new(runs, capture.damage)
  end

  def rows(run)
    processes = run.processes.values.reject { |process| process.command == CaptureReader::LOST }
    [
      *(words("clocks", run.wall_origin, run.monotonic_origin, run.start, run.period) if run.start),
      *run.meta.map { |pair| words("meta", *pair) },
      *run.facts.map { |pair| words("fact", *pair) },
      *processes.map do |row|
        [words("process", *row.to_a.first(5)), word(row.runtime), word(row.jit)].join(", ")
      end,
      *run.threads.values.select(&:process).map do |row|
        words("thread", row.key, row.process.key, *row.to_a[2..])
      end
    ]
  end

  def functions(run)
    values = run.events.flat_map { |event| event.fields.values }.flatten
    functions = values.grep(CaptureReader::Function) + values.grep(CaptureReader::Frame).map(&:function)
    functions.uniq.map do |function|
      words(*function.to_a.first(3), [*CaptureReader::METHOD_KINDS, :other].index(function.kind),
            *(function.to_a.last(3) unless function.module.empty?))
    end.uniq
  end

  def event(event)
    words("t#{event.thread&.key || 0}", event.time, event.kind.to_s, *event.fields.values)
  end

  def words(*values)
    values.map { |value| word(value) }.join(" ")
  end

  def word(value)
    case value
    when String then text(value)
    when Array then "(#{value.reverse.map { |frame| "#{text(frame.name)}:#{frame.line}" }.join(' < ')})"
    when CaptureReader::Function then text(value.name)
    when Float then [value].pack("G").unpack1("H*")
    when Symbol then CaptureReader::STATES.index(value)
    else { true => 1, false => 0 }.fetch(value, value)
    end
  end

  def text(string)
    return '""' if string.empty?

    shown = string.b.gsub(/[^ -$&-~]/n) { |byte| format("%%%02X", byte.ord) }
    return shown if [Encoding::UTF_8, Encoding::US_ASCII].include?(string.encoding)

    "#{shown}@#{string.encoding == Encoding::BINARY ? 'BINARY' : string.encoding}"
  end
end

# The golden captures mean the same to the library's reader and to one written from the specification.
class FormatTest < ToolTest
  GOLDEN = File.join(ROOT, "tests/golden")

  ROWS = [
    "clocks 1700000000000000000 5000 0 100",
    "fact host example",
    "meta branch main",
    "process 1 100 1 99 ruby app.rb, ruby 3.4.1, yjit",
    "thread 1 1 100 1 main"
  ].freeze

  # One for each chunk of plain.rtf.
  PLAIN = [
    "t1 1024 sample 0 1024 (first:2) 0 1",
    "t1 2048 sample 1024 1024 (second:2 < first:2) 0 1",
    "t1 3072 sample 2048 1024 (third:2) 0 1",
    "t1 4096 sample 3072 1024 (fourth:2 < third:2) 0 1",
    "t0 4096 end done"
  ].freeze

  # A paragraph for each chunk of events.rtf.
  EVENTS = <<~TEXT.split(/\n+/).freeze
    t1 0 thread_start
    t1 0 call_stack 0 (<main>:9) 0
    t1 100 thread_state 0 0 0
    t1 100 call Cart#total
    t1 100 sample 3 97 (Cart#total:4 < <main>:9) 0 1
    t1 500 gc 120 70 30 12 3 newobj (Cart#total:4 < <main>:9)
    t1 900 sample 150 750 (Kernel#sleep:0 < <main>:9) 3 8
    t2 200 thread_start
    t2 210 thread_state 2 0 0
    t0 50 notice no BPF

    t1 1100 fiber 18446744073709551615 0
    t1 1200 call Feed#each
    t2 1300 sample 200 1100 () 2 0
    t3 1400 thread_start
    t3 1500 call Job#run
    t3 1600 lost 7 ring full
    t3 1700 call Job#step

    t1 2000 thread_state 0 1 0
    t1 2000 fiber 18446744073709551615 1
    t1 2000 call_stack 18446744073709551615 (Feed#each:0) 1
    t1 2000 call_stack 0 (Cart#total:0 < <main>:0) 1
    t1 2100 return
    t1 2100 fiber 0 0
    t1 2200 return
    t1 2300 sample 2000 300 (Cart#total:4 < <main>:9) 1 1
    t2 2000 thread_state 2 1 0
    t2 2400 thread_exit
    t3 2000 call_stack 0 (Job#step:0 < [lost]:0) 1
    t3 2500 thread_exit
    t0 2500 process_exit 2 2 9
    t0 2600 lost 3 unreadable stack

    t1 4000 thread_state 0 1 0
    t1 4000 call_stack 0 (<main>:0) 1
    t1 6540 call Cart#total
    t1 9090 return
    t1 11650 return
    t1 90000000000 sample 2300 89999997700 () 4 1
    t1 90000000000 thread_exit
    t0 90000000000 process_exit 1 1 3
    t0 90000000010 end target exited
  TEXT

  # A paragraph for each chunk of traced.rtf. Counters are 0, 3, -0.1, infinity and NaN, as IEEE 754 bits.
  TRACED = <<~TEXT.split(/\n+/).freeze
    t1 100 thread_state 3 0 0
    t1 100 span_begin 18446744073709551615 0 request 0
    t1 200 span_begin 2 0 query 0
    t1 210 span_begin 1 0 render 0
    t1 300 call Cart#total
    t1 300 alloc 64 String (Cart#total:4 < <main>:9)
    t1 400 return
    t1 400 raise KeyError (Cart#total:4 < <main>:9)
    t1 500 span_end 2 "" 0
    t1 600 mark warm
    t1 700 log cache miss
    t1 800 thread_state 0 0 1
    t2 900 span_begin 1 0 job 0
    t2 950 thread_exit
    t0 950 process_exit 2 1 0

    t1 2000 span_begin 18446744073709551615 1900 request 1
    t1 2000 span_begin 1 1790 render 1
    t1 2100 counter 0000000000000000 queue
    t1 2110 counter 4008000000000000 queue
    t1 2120 counter bfb999999999999a queue
    t1 2130 counter 7ff0000000000000 queue
    t1 2140 counter 7ff8000000000000 queue
    t1 2200 span_end 18446744073709551615 GET /cart 0
    t1 2300 span_end 99 "" 0
    t1 2400 span_end 1 "" 1
    t0 2500 retained 128 Array (Job#run:7) 2 2
    t0 2600 end done
  TEXT

  # A paragraph for each chunk of kernel.rtf.
  KERNEL = <<~TEXT.split(/\n+/).freeze
    t1 100 syscall 0 33 -2 openat ENOENT (<main>:9) 0
    t1 200 syscall 0 7 #{(2**63) - 1} lseek "" () 0
    t1 300 probe 0 ruby:raise class="KeyError" (<main>:9)
    t1 900 sample 0 900 (<main>:9) 0 1

    t1 900 kernel_stack 50 500 (<main>:9) ruby ENOMEM 3 2 1 4
    t1 900 kernel_call 0 0 0 0 "" (do_syscall_64:0) 85 0 ""
    t1 900 kernel_call 500 500 -12 2 ENOMEM (may_open:40 < vfs_open:12) 31 0 ""
    t1 900 kernel_call 300 100 0 5 NULL (btrfs_lookup:0) 0 0 ""
    t1 900 kernel_call 500 500 -12 2 ENOMEM (vfs_open:12) 0 0 flags=2
    t1 900 kernel_call 450 20 #{0xffff888000001000 - (2**64)} 5 "" (btrfs_lookup:0) 0 1 ""
    t1 900 branch (btrfs_lookup:0) 48 (may_open:40 < vfs_open:12) 31
    t1 2500 syscall 0 1500 0 futex "" (<main>:9) 1
    t0 2600 end done
  TEXT

  def golden(name, version = "1.0")
    File.binread(File.join(GOLDEN, version, "#{name}.rtf"))
  end

  # The runs, on which both readers must agree.
  def read(bytes, damage: [])
    contents = Listing.from_capture(CaptureReader.parse(bytes))
    assert_equal contents, Listing.from_dump(tool!("dump_capture", stdin_data: bytes, binmode: true).out)
    assert_equal damage, contents.damage
    contents.runs
  end

  def assert_refused(bytes, message)
    assert_raises(CaptureReader::Refused) { CaptureReader.parse(bytes) }
    result = tool("dump_capture", stdin_data: bytes, binmode: true)
    assert_equal 2, result.status
    assert_match message, result.err
  end

  def test_every_kind_of_event
    run, *others = read(golden("events"))
    assert_empty others
    assert_equal "e1" * 16, run.id
    assert_equal EVENTS, run.events
    added = ['process 2 200 3 100 ruby job.rb, "", ""', "thread 2 1 101 2 worker", "thread 3 2 0 0 job"]
    assert_equal (ROWS + added).sort, run.rows
    assert_equal ["<main> app.rb 1 0", "Cart#total app.rb 1 0", "Feed#each app.rb 1 0", "Job#run app.rb 1 0",
                  "Job#step app.rb 1 0", 'Kernel#sleep "" 0 1', '[lost] "" 0 2'], run.functions
  end

  def test_the_older_kinds_read_the_same_in_a_later_version
    assert_equal read(golden("events")), read(golden("events", "1.1"))
    %w[events traced].each { |name| assert_equal read(golden(name, "1.1")), read(golden(name, "1.2")) }
    %w[events traced native].each { |name| assert_equal read(golden(name, "1.2")), read(golden(name, "1.3")) }
  end

  def test_native_methods_and_memory
    run, = read(golden("native", "1.2"))
    assert_equal <<~TEXT.lines(chomp: true), run.events
      t1 100 call_stack 0 (main:5) 0
      t1 200 malloc 4096 1 0 (main:5)
      t1 300 malloc #{2**60} 8192 2 (libz.so.1+0x1a2b0:0 < main:5)
      t1 400 free 4096 1 0
      t1 2000 call_stack 0 (main:0) 1
      t0 2500 leaked 700 30 2 (last:0) 1 1
      t0 2600 end done
    TEXT
    assert_equal ["last [vdso] 0 3 [vdso] \"\" #{(2**64) - 1}",
                  "libz.so.1+0x1a2b0 /lib/libz.so.1 0 3 /lib/libz.so.1 \"\" 107184",
                  "main /src/app.c 3 3 /bin/app c0ffee01 4400"], run.functions
  end

  def test_the_kinds_from_the_kernel
    bytes = golden("kernel", "1.3")
    run, = read(bytes)
    assert_equal KERNEL, run.events
    assert_equal ["<main> app.rb 1 0", 'btrfs_lookup [btrfs] 0 4 [btrfs] "" 0',
                  'do_syscall_64 [kernel] 0 4 [kernel] "" 0', 'may_open fs/namei.c 3 4 [kernel] "" 0',
                  'vfs_open fs/open.c 3 4 [kernel] "" 0'], run.functions
    assert_equal([[3, 0], [3, 900]], CaptureReader.parse(bytes).chunks.map { |it| [it.minor, it.first_time] })
  end

  def test_the_amounts_of_an_import
    run, = read(golden("imported", "1.4"))
    assert_equal <<~TEXT.lines(chomp: true), run.events
      t1 0 amount 7 7 0 3 (work:2 < <main>:9) "" 0 1
      t1 0 amount #{2**60} 2 30 9 (<main>:9) "" 0 0
      t1 0 amount 40 4 0 6 () String 0 0
      t1 0 amount 5 1 0 99 (<main>:9) "" 0 0
      t1 100 amount 900 1 0 2 (work:2 < <main>:9) "" 1 0
      t0 1000 end imported
    TEXT
    %w[events traced native kernel].each do |name|
      assert_equal read(golden(name, "1.3")), read(golden(name, "1.4"))
    end
  end

  def test_a_synopsis
    tool!("write_golden")
    [golden("synopsis", "1.5"), File.binread(path("synopsis.rtf"))].each do |bytes|
      capture = CaptureReader.parse(bytes)
      synopsis, = capture.synopses
      assert_equal [3, 0, 13], capture.chunks.map(&:flags)
      assert_equal [[capture.chunks.last.offset, 2, 0, 2000, 1, 1], [0, 1, 1800, 3000, 1, 1]],
                   synopsis.epochs.map(&:to_a)
      assert_equal Listing.rows(capture.runs.first), Listing.rows(synopsis.run)
      assert_equal({ return: [1, 1], sample: [1, 3], call_stack: [2, 1], process_exit: [1, 1], lost: [2, 2],
                     notice: [1, 1], end: [1, 1], log: [1, 1], syscall: [1, 1] }, synopsis.counts)
      assert_equal [[:lost, :reason, "full"], [:log, :text, "hello"], [:syscall, :name, "read"],
                    [:notice, :text, "careful"], [:end, :reason, "done"]], synopsis.uses
      assert_equal([[0, "t0 300 lost 5 full"], [1, "t0 2700 notice careful"],
                    [1, "t0 2900 process_exit 1 1 7"], [1, "t0 3000 end done"]],
                   synopsis.remarks.map { |epoch, event| [epoch, Listing.event(event)] })
    end
    assert_equal read(golden("events", "1.4")), read(golden("events", "1.5"))
  end

  def test_the_kinds_of_exact_tracing
    bytes = golden("traced", "1.1")
    assert_equal [TRACED], read(bytes).map(&:events)
    chunks = CaptureReader.parse(bytes).chunks
    assert_equal([[1, 1, 0], [1, 1, 1]], chunks.map { |it| [it.major, it.minor, it.epoch] })
    run, = read(bytes[chunks.last.offset..], damage: [:missing])
    assert_equal [TRACED.last(12), ROWS], [run.events, run.rows]
  end

  def test_headers
    chunks = CaptureReader.parse(golden("events")).chunks
    assert_equal([[1, 0, 0, 84]], chunks.map { |it| [it.major, it.minor, it.features, it.header_size] }.uniq)
    assert_equal([[0, 0, 3, 0, 1000], [1, 0, 0, 200, 2000], [2, 1, 1, 2000, 4000],
                  [3, 2, 5, 2300, 90_000_000_010]],
                 chunks.map { |it| [it.sequence, it.epoch, it.flags, it.first_time, it.last_time] })
  end

  def test_a_rename_holds_from_its_chunk
    events = CaptureReader.parse(golden("events")).events.select { |event| event.thread&.key == 2 }
    assert_equal(["", "", "worker", "worker", "worker"], events.map { |event| event.thread.name })
  end

  def test_an_epoch_reads_alone
    bytes = golden("events")
    run, = read(bytes[CaptureReader.parse(bytes).chunks.last.offset..], damage: [:missing])
    assert_equal EVENTS.last(9), run.events
    assert_equal ROWS, run.rows
  end

  def test_names_keep_their_bytes_and_encodings
    run, = read(golden("names"))
    assert_equal <<~'TEXT'.lines(chomp: true), run.events
      t1 0 sample 0 1 (caf%C3%A9:2147483647) 0 1
      t1 1 sample 1 1 (%93%FA%96{@Shift_JIS:-2147483648) 0 1
      t1 2 sample 2 1 (%93%FA%96{@BINARY:0) 0 1
      t1 3 sample 3 1 (%FF%00%0A%1B[2J:0) 0 1
      t1 4 sample 4 1 (</script>;"&\:0) 0 1
      t1 5 sample 5 1 ([truncated]:0) 0 1
      t0 10 end ""
    TEXT
    assert_equal <<~'TEXT'.lines(chomp: true), run.functions
      %93%FA%96{@BINARY "" 0 3
      %93%FA%96{@Shift_JIS (eval) -2147483648 0
      %FF%00%0A%1B[2J "" 0 4
      </script>;"&\ ../../etc/passwd 0 0
      [truncated] "" 0 2
      caf%C3%A9 caf%E9.rb@ISO-8859-1 2147483647 0
    TEXT
    assert_includes run.rows, "thread 1 1 100 1 %00%E2%80%AE"
  end

  def test_a_deep_stack
    run, = read(golden("deep"))
    assert_equal ["t1 5 sample 0 5 (#{'descend:2 < ' * 5000}<main>:9) 0 1", "t0 10 end done"], run.events
  end

  def test_joined_runs
    first, second, *others = read(golden("joined"))
    assert_empty others
    assert_equal ["b4" * 16, ROWS, PLAIN], first.to_a.first(3)
    assert_equal "c5" * 16, second.id
    assert_includes second.rows, "clocks 1700000000000000000 5000 700 100"
    assert_equal ["t1 800 sample 700 100 (again:3) 0 1", "t0 900 end interrupted"], second.events
  end

  def test_a_run_joined_to_itself_is_two_runs
    assert_equal [PLAIN, PLAIN], read(golden("plain") * 2).map(&:events)
  end

  def test_a_cut_file
    assert_equal [PLAIN.first(3)], read(golden("cut"), damage: %i[cut unfinished]).map(&:events)
    assert_equal [PLAIN.first(4)],
                 read(golden("plain")[0, last_offset + 30], damage: %i[cut unfinished]).map(&:events)
  end

  def last_offset
    CaptureReader.parse(golden("plain")).chunks.last.offset
  end

  def test_a_capture_appended_to_a_cut_one
    runs = read(golden("cut") + golden("events"), damage: %i[checksum unfinished])
    assert_equal [PLAIN.first(3), EVENTS], runs.map(&:events)
  end

  def test_a_damaged_payload
    run, = read(golden("damaged-payload"), damage: [:checksum])
    assert_equal [*PLAIN.first(2), "t1 4096 sample 3072 1024 (fourth:2 < [lost]:0) 0 1", PLAIN.last],
                 run.events
    assert_includes run.functions, "fourth [lost] 1 0"
  end

  def test_a_damaged_header
    run, = read(golden("damaged-header"), damage: %i[junk missing])
    assert_equal ["t1 2048 sample 1024 1024 (second:2 < [lost]:0) 0 1", *PLAIN.last(3)], run.events
    assert_equal ROWS, run.rows
  end

  def test_a_missing_chunk
    assert_equal [PLAIN - [PLAIN[1]]], read(golden("missing-chunk"), damage: [:missing]).map(&:events)
  end

  def test_junk_around_a_capture_costs_nothing
    assert_equal [PLAIN], read("Warning\n#{golden('plain')}Done\n".b, damage: %i[junk junk]).map(&:events)
  end

  def test_a_newer_minor_version_reads_cleanly
    run, = read(golden("newer-minor"))
    assert_equal ["t1 10 call work", "t1 20 thread_state 3 0 0", "t1 25 return", "t0 30 end done"],
                 run.events
    assert_equal ['work "" 0 5'], run.functions
    assert_includes tool!("dump_capture", stdin_data: golden("newer-minor")).out, "unknown t1 15\n"
  end

  def test_what_is_refused
    assert_refused golden("newer-major"), /version 999\.0.*upgrade rtrace/
    assert_refused golden("required-feature"), /0x80000000.*upgrade rtrace/
    assert_refused golden("plain") + golden("newer-major"), /version 999\.0/
    assert_refused "{\\rtf1\\ansi Hello}", /Rich Text/
  end

  def test_stock_zstd_accepts_what_is_whole
    %w[events names deep plain joined missing-chunk newer-minor newer-major required-feature].each do |name|
      assert_equal 0, execute("zstd", "-tq", stdin_data: golden(name)).status, name
    end
    refute_equal 0, execute("zstd", "-tq", stdin_data: golden("cut")).status
  end

  # The bytes may differ, because they depend on the release of zstd.
  def test_the_writer_still_says_the_same
    tool!("write_golden")
    [%w[events], %w[names], %w[deep], %w[joined], %w[traced 1.1], %w[native 1.2], %w[kernel 1.3],
     %w[imported 1.4], %w[synopsis 1.5]].each do |name, *version|
      assert_equal read(golden(name, *version)), read(File.binread(path("#{name}.rtf"))), name
    end
  end
end
