# frozen_string_literal: true

require "installing"
require "pty"
require "timeout"

# Tab, typed into real shells.
class CompletionTest < InstallingTest
  # What is typed before Tab, and the line afterwards.
  LINES = {
    "rt-record --no-ch" => "rt-record --no-children",
    "rt-record --backend pt" => "rt-record --backend ptrace",
    "rt-record --backend=b" => "rt-record --backend=bpf",
    "rt-record --trace gc,ret" => "rt-record --trace gc,retained",
    "rt-record -q -o cap" => "rt-record -q -o capture.rtf",
    "rt-record -d cap" => "rt-record -d cap",
    "rt-record --probe usdt:a:b --meta a=b --sna" => "rt-record --probe usdt:a:b --meta a=b --snapshot",
    "rt-record -r 9 -- rt-lay" => "rt-record -r 9 -- rt-layout",
    "rt-record -- cat cap" => "rt-record -- cat capture.rtf",
    "rt-record cat --no-ch" => "rt-record cat --no-ch",
    "rt-analyze thr" => "rt-analyze threads",
    "rt-analyze top cap" => "rt-analyze top capture.rtf",
    "rt-analyze top thr" => "rt-analyze top thr",
    "rt-analyze top capture.rtf --profile call-" => "rt-analyze top capture.rtf --profile call-count",
    "rt-convert capture.rtf --to fla" => "rt-convert capture.rtf --to flamegraph",
    "rt-convert -t spe" => "rt-convert -t speedscope",
    "rt-convert with" => "rt-convert with\\ space.rtf",
    "rt-view --base=cap" => "rt-view --base=capture.rtf",
    "rt-layout --ru" => "rt-layout --ruby"
  }.freeze
  # Ctrl-T writes the line to a file, and clears it.
  BASH = %(bind -x '"\\C-t": echo "$READLINE_LINE" >>lines; READLINE_LINE=; echo "<$((6 * 7))>"')
  ZSH = 'log() { print -r $BUFFER >>lines; BUFFER=; print "<$((6 * 7))>" }; zle -N log; bindkey -e "^T" log'

  def setup
    super
    install(PREFIX: path("rt"))
    FileUtils.touch([path("capture.rtf"), path("with space.rtf")])
  end

  def assert_completes(shell, start)
    settings = { "HOME" => @dir, "TERM" => "xterm", "PATH" => "#{path('rt/bin')}:/usr/bin:/bin",
                 "XDG_DATA_DIRS" => path("rt/share") }
    PTY.spawn(settings, *shell, chdir: @dir, unsetenv_others: true) do |screen, keys, pid|
      type(keys, screen, "#{start}; PS1=ready$((6 * 7))\n", "ready42")
      LINES.each_key { |line| type(keys, screen, "#{line}\t\C-t", "<42>") }
    ensure
      Process.kill("KILL", pid)
      Process.wait(pid)
    end
    assert_equal(LINES.values, File.readlines(path("lines")).map { |line| line.sub(/[ ,=]*\n/, "") })
  end

  def type(keys, screen, text, answer)
    keys.write(text)
    shown = +""
    Timeout.timeout(120) { shown << screen.readpartial(4096) until shown.include?(answer) }
  end

  def test_bash_alone
    assert_completes %w[bash --norc --noprofile],
                     "for file in rt/share/bash-completion/*/*; do . $file; done; #{BASH}"
  end

  def test_bash_completion_loads_them_by_itself
    assert_completes %w[bash --norc --noprofile], ". /usr/share/bash-completion/bash_completion; #{BASH}"
  end

  def test_zsh
    assert_completes %w[zsh -f],
                     "fpath+=($PWD/rt/share/zsh/site-functions); autoload compinit; compinit -u -D; #{ZSH}"
  end
end
