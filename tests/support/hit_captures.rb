# frozen_string_literal: true

# Captures of system calls, probe hits and kernel stacks, for an OfflineTest.
module HitCaptures
  LIBC = "/usr/lib/libc.so.6"

  # 8 system calls in 100 ms, of which 3 fail and 1 doesn't finish. The worker's read is stored 15 ms late.
  def syscalls_capture(name = "syscalls.rtf", **options)
    capture(name, period: 0, epoch: 50, **options) do
      log = [at("<main>", "app.rb", 9), at("Log#put", "log.rb", 4)]
      syscall(1, 3, "write", log + [c_method("IO#write")], result: 12)
      syscall(4, 10, "write", log + [at("IO#write_nonblock", "<internal:io>", 120)], result: -11,
                                                                                     error: "EAGAIN")
      syscall(20, 21, "openat", [at("<main>", "app.rb", 2), c_method("IO.read")], result: -2, error: "ENOENT")
      syscall(30, 31, "brk", [], result: 4096)
      worker = thread(101, "worker")
      probe(45, "ruby:gc__mark__begin")
      flush(50)
      on(worker)
      syscall(5, 30, "read", ["Worker#run"], result: -512, error: "ERESTARTSYS")
      syscall(60, 90, "read", ["Worker#run"], unfinished: true)
      process(200, "./tool")
      thread(200, "tool")
      main = native("main", "/bin/tool", 0x100, file: "tool.c", line: 7)
      syscall(60, 64, "write", [main, native("fflush", LIBC, 0x200), native("write", LIBC, 0x300)], result: 1)
      syscall(70, 72, "write", [main, native("write", "/bin/tool", 0x400)], result: 1)
      finish(100)
    end
  end

  # 6 hits of 2 probes, at 1 to 6 ms.
  def probes_capture(name = "probes.rtf")
    capture(name, period: 0) do
      load = [at("Cart.load", "cart.rb", 4), c_method("Class#new")]
      probe(1, "ruby:object__create", 'class="Cart", file="cart.rb", line=4', load)
      [2, 3, 4].each do |time|
        probe(time, "ruby:object__create", 'class="Line", file="cart.rb", line=5', load)
      end
      thread(101, "worker")
      probe(5, "ruby:gc__mark__begin")
      probe(6, "ruby:object__create", "class=\"\e[2J\0\xFF\"", ["Worker#run"])
      finish(10)
    end
  end

  # Three kernel stacks of 5 parts each, which end at 10, 20 and 30 ms. The second is stored at 25 ms.
  def kernel_capture(name = "kernel.rtf", **options)
    capture(name, period: 0, **options) do
      [10, 20, 30].each do |time|
        if time == 20
          mark(25, "main")
          flush(25)
        end
        kernel_stack(time - 2, time, [at("Config.load", "config.rb", 3), c_method("IO.read")],
                     frames: 3, calls: 1, branches: 1, error: time == 30 ? "" : "ENOENT",
                     command: "SECRETcomm")
        kernel_call(time, [kernel("do_syscall_64")], kind: 0)
        kernel_call(time, [kernel("do_sys_open", "fs/open.c", 1), kernel("inner", "/SECRET/linux/fs/a.h", 2)],
                    duration: 2, result: -2, error: "ENOENT", arguments: 'filename="/SECRETpath"')
        2.times { kernel_call(time, [kernel("lookup")], duration: 1, error: "NULL", kind: 5) }
        branch(time, kernel("lookup"), kernel("do_sys_open"))
      end
      finish(40)
    end
  end

  # { track's name => its events }
  def chrome_tracks(*arguments)
    events = JSON.parse(File.read(convert("chrome", *arguments)))["traceEvents"]
    events.group_by { |event| event.values_at("pid", "tid") }.values.to_h do |track|
      [track.find { |event| event["name"] == "thread_name" }["args"]["name"],
       track.reject { |event| event["ph"] == "M" }]
    end
  end

  # Each event as [name, begin, end], in milliseconds.
  def intervals(events)
    events.map do |event|
      start = event["ts"] - 1
      [event["name"], start / 1000, (start + event.fetch("dur", 0)) / 1000]
    end
  end
end
