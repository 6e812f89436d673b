# frozen_string_literal: true

# Describes a capture event by event, for tests/tools/script_capture.c to write. Times are milliseconds, and
# may be Rationals. A frame is a name, which is then defined on line 1 of app.rb, or a Frame.
class CaptureScript
  MS = 1_000_000
  STATES = %i[cpu gc gvl_wait blocked runnable].freeze
  KINDS = { return: 0, sample: 1, call_stack: 2, fiber: 3, gc: 4, thread_start: 5, thread_exit: 6,
            thread_state: 7, process_exit: 8, lost: 9, notice: 10, raise: 12, alloc: 13, retained: 14,
            span_begin: 15, span_end: 16, mark: 17, log: 18, counter: 19, malloc: 20, free: 21, leaked: 22,
            syscall: 23, probe: 24, kernel_stack: 25, kernel_call: 26, branch: 27, call: 64 }.freeze

  Frame = Struct.new(:name, :file, :line, :kind, :module, :build_id, :offset)

  def initialize(period: 10, start: 0, epoch: 30_000, meta: {}, options: nil)
    @lines = []
    @methods = {}
    @counts = Hash.new(0)
    pairs = meta.flat_map { |key, value| [0, hex(key), hex(value)] } + [1, hex("host"), hex("testhost")]
    pairs += [1, hex("options"), hex(options)] if options
    add("run", ns(period), ns(start), ns(epoch), *pairs)
  end

  def to_s
    @lines.join
  end

  def at(name, file, line = 1)
    Frame.new(name, file, line, 0)
  end

  def c_method(name)
    Frame.new(name, "", 0, 1)
  end

  # Without a name, it is called as the recorder calls an unknown address.
  def native(name, library, offset, file: library, line: 0, build_id: "ab12")
    Frame.new(name || "#{File.basename(library)}+0x#{offset.to_s(16)}", file, line, 3, library, build_id,
              offset)
  end

  def kernel(name, file = "", line = 0, inside: nil)
    Frame.new(name, file, line, 4, inside)
  end

  def process(pid, command = "ruby app.rb", namespace_pid: pid)
    add("process", pid, namespace_pid, hex(command))
    @process = @counts[:process] += 1
  end

  # Later events belong to this thread, until `on` chooses another.
  def thread(tid, name = "")
    process(100) unless @process
    add("thread", 0, @process, tid, hex(name))
    @thread = @counts[:thread] += 1
  end

  def on(thread)
    @thread = thread
  end

  def rename(tid, name)
    add("thread", @thread, @process, tid, hex(name))
  end

  def sample(from, to, stack, state: :cpu, count: 1)
    event(:sample, to, ns(from), STATES.index(state), count, *frames(stack))
  end

  def enter(time, frame)
    event(:call, time, frames([frame]).first)
  end

  def leave(time)
    event(:return, time)
  end

  def call(from, to, frame)
    enter(from, frame)
    yield if block_given?
    leave(to)
  end

  def open_calls(time, stack, fiber: 0)
    event(:call_stack, time, fiber, *frames(stack))
  end

  def fiber(time, id)
    event(:fiber, time, id)
  end

  # `first` is false for the later pauses of an incremental collection.
  def gc(from, to, stack = [], major: false, first: true, mark: 0, sweep: 0, cycle: 0, reason: "newobj")
    flags = (major ? 1 : 0) | (first ? 2 : 0)
    event(:gc, to, ns(to - from), ns(mark), ns(sweep), cycle, flags, hex(reason), *frames(stack))
  end

  # One of STATES, or :unknown.
  def state(time, state)
    event(:thread_state, time, *(state == :unknown ? [0, 1] : [STATES.index(state), 0]))
  end

  def raised(time, class_name, stack = [])
    event(:raise, time, hex(class_name), *frames(stack))
  end

  def alloc(time, class_name, stack, weight: 1)
    event(:alloc, time, weight, hex(class_name), *frames(stack))
  end

  def retained(time, class_name, stack, weight: 1, thread: current_thread, process: @process)
    event(:retained, time, weight, hex(class_name), process, thread, *frames(stack), thread: 0)
  end

  def malloc(time, bytes, stack, count: 1, samples: 0)
    event(:malloc, time, bytes, count, samples, *frames(stack))
  end

  def free(time, bytes, count: 1)
    event(:free, time, bytes, count, 0)
  end

  def leaked(time, bytes, stack, count: 1, samples: 0, thread: current_thread, process: @process)
    event(:leaked, time, bytes, count, samples, process, thread, *frames(stack), thread: 0)
  end

  def span_begin(time, id, name)
    event(:span_begin, time, id, hex(name))
  end

  def span_end(time, id, name: "", unfinished: false)
    event(:span_end, time, id, hex(name), unfinished ? 1 : 0)
  end

  # Its id is one that `span` has not used before, from 1,000,001 up.
  def span(from, to, name)
    id = 1_000_000 + (@counts[:span] += 1)
    owner = current_thread
    span_begin(from, id, name)
    yield if block_given?
    on(owner)
    span_end(to, id)
  end

  def mark(time, name)
    event(:mark, time, hex(name))
  end

  def log(time, text)
    event(:log, time, hex(text))
  end

  def counter(time, name, value)
    event(:counter, time, value.to_f, hex(name))
  end

  # One that is written after a later event of its thread, and a flush, is stored late.
  def syscall(from, to, name, stack = [], result: 0, error: "", unfinished: false)
    event(:syscall, to, ns(to - from), result % (2**64), hex(name), hex(error), unfinished ? 1 : 0,
          *frames(stack))
  end

  def probe(time, name, arguments = "", stack = [])
    event(:probe, time, hex(name), hex(arguments), *frames(stack))
  end

  # Follow it with that many of kernel_call and branch, at the time `to`.
  def kernel_stack(from, to, stack, frames:, calls: 0, branches: 0, omitted: 0, error: "", command: "ruby")
    event(:kernel_stack, to, ns(to - from), hex(command), hex(error), frames, calls, branches, omitted,
          *frames(stack))
  end

  # `place` is a function and those inlined in it. A `kind` of 0 says that it wasn't traced.
  def kernel_call(time, place, duration: 0, lead: duration, result: 0, kind: 2, error: "", offset: 0,
                  depth: 0, arguments: "")
    event(:kernel_call, time, ns(lead), ns(duration), result % (2**64), kind, hex(error), offset, depth,
          hex(arguments), *frames(place))
  end

  def branch(time, from, to)
    event(:branch, time, *frames([from, to]))
  end

  def many_syscalls(from, count, duration, name)
    add("many_syscalls", current_thread, ns(from), count, ns(duration), hex(name))
  end

  def thread_exit(time)
    event(:thread_exit, time)
  end

  def process_exit(time, code)
    event(:process_exit, time, @process, 1, code, thread: 0)
  end

  def lost(time, count, reason, thread: 0)
    event(:lost, time, count, hex(reason), thread: thread)
  end

  def notice(time, text)
    event(:notice, time, hex(text), thread: 0)
  end

  # Enters the frame `count` times.
  def nest(time, count, frame)
    add("nest", current_thread, ns(time), count, frames([frame]).first)
  end

  # These two draw on the first `choices` frames that were defined.
  def many_calls(from, count, duration, choices)
    add("many_calls", current_thread, ns(from), count, ns(duration), choices)
  end

  def many_stacks(count, weight, depth, choices)
    add("many_stacks", current_thread, count, ns(weight), depth, choices)
  end

  def flush(time)
    add("flush", ns(time))
  end

  def finish(time)
    add("finish", ns(time))
  end

  # Finishes a piece; the run goes on in the next.
  def next_piece(time)
    add("next_piece", ns(time))
  end

  # Defines the frames' methods, and gives a method and a line for each.
  def frames(stack)
    stack.flat_map do |frame|
      frame = at(frame, "app.rb") unless frame.is_a?(Frame)
      [@methods[frame.to_h.merge(line: 0)] ||= define(frame), frame.line]
    end
  end

  private

  def define(frame)
    encoding = frame.name.encoding == Encoding::UTF_8 ? "" : frame.name.encoding.name
    add("method", hex(frame.name), encoding, hex(frame.file), ["", frame.module].include?(frame.file) ? 0 : 1,
        frame.kind, hex(frame.module.to_s), hex(frame.build_id.to_s), frame.offset.to_i)
    @methods.size
  end

  def current_thread
    @thread || thread(100, "main")
  end

  def event(kind, time, *fields, thread: current_thread)
    add("event", KINDS.fetch(kind), thread, ns(time), *fields)
  end

  def add(*fields)
    @lines << "#{fields.join("\t")}\n"
  end

  def ns(milliseconds)
    (milliseconds * MS).to_i
  end

  def hex(text)
    text.unpack1("H*")
  end
end
