package Topic;

# Runs Rust tests through Cargo and reports each one as a line of TAP.
# Invariant: a test counts as passed only if the Rust harness said so.

use strict;
use warnings;

use Carp           qw(croak);
use File::Basename qw(dirname);
use File::Temp     ();
use JSON::PP       ();
use Test::More;

chdir dirname(__FILE__) . '/../..' or croak "cannot enter the checkout: $!";

# Runs the tests of one module of t/main.rs.
sub run {
    my ($topic) = @_;
    my $harness = build();
    my @names   = grep { index($_, "${topic}::") == 0 } names($harness);
    return report_on($harness, '--exact', @names) if @names;
    fail "t/$topic has tests";
    return done_testing;
}

# Builds everything that tests start, and returns the program that holds the integration tests. Callers start that
# directly, since each run of Cargo costs as much as a dozen tests.
sub build {
    my ($log, $harness) = (File::Temp->new);
    my $on_line = sub {
        my ($line) = @_;
        $harness = JSON::PP::decode_json($line)->{executable} if $line =~ /"kind":\["test"\]/;
    };
    my $is_built = capture($log, $on_line, cargo_test(qw(--no-run --message-format json-render-diagnostics)));
    BAIL_OUT "the build failed:\n" . contents($log) if !$is_built || !$harness;
    return $harness;
}

# The names of all integration tests.
sub names {
    my ($harness) = @_;
    my ($log, @names) = (File::Temp->new);
    capture($log, sub { push @names, shift =~ /^(\S+): test$/ }, $harness // build(), '--list')
      or BAIL_OUT "cannot list the tests:\n" . contents($log);
    return @names;
}

# Runs "cargo test" with these arguments.
sub report {
    my @arguments = @_;
    return report_on(cargo_test(@arguments));
}

sub cargo_test {
    my @arguments = @_;
    return ($ENV{CARGO} // 'cargo', qw(test --locked), @arguments);
}

sub report_on {
    my @command = @_;
    my ($log, $rest, $count) = (File::Temp->new, q{}, 0);
    my $on_line = sub {
        my ($line) = @_;
        my ($name, $outcome, $why) = $line =~ /^test (.+) [.]{3} (ok|FAILED|ignored)(?:, (.*))?$/
          or return $rest .= $line;
        $count++;
        return report_one($name, $outcome, $why, $log);
    };
    my $succeeded = capture($log, $on_line, @command);
    diag $rest, contents($log) if !$succeeded;
    fail 'the Rust harness ran to its end' if !$succeeded && Test::More->builder->is_passing;
    plan skip_all => 'there are no such tests' if $succeeded && !$count;
    return done_testing;
}

sub report_one {
    my ($name, $outcome, $why, $log) = @_;
    return fail $name if $outcome eq 'FAILED';
    if ($outcome eq 'ignored') {
        return fail "$name is ignored, and this run allows no skips" if ($ENV{ANYEVENT_MCP_NO_SKIPS} // q{}) eq '1';
        $why //= 'marked #[ignore]';
    }
    else {
        # t/support/skip.rs writes this line before the test ends.
        ($why) = contents($log) =~ /SKIP \Q$name\E: (.*)/ or return pass $name;

        # prove shows no reasons unless it is verbose; at level 1 a skip is unusual enough to be shown.
        diag "skipped $name: $why" if $ENV{PERL_ANYEVENT_MCP_TESTS};
    }
    return Test::More->builder->skip("$name: $why");
}

# Passes each line of standard output to $on_line and appends standard error to $log. True if the program succeeded.
sub capture {
    my ($log, $on_line, $program, @arguments) = @_;
    my $child = open(my $output, '-|') // croak "cannot fork: $!";
    if (!$child) {
        open STDERR, '>>', $log->filename or croak "cannot write $log: $!";
        exec {$program} $program, @arguments or croak "cannot run $program: $!; \"make deps\" installs Cargo";
    }
    while (my $line = <$output>) { $on_line->($line) }
    return close $output;
}

sub contents {
    my ($file) = @_;
    seek $file, 0, 0;
    local $/ = undef;
    return <$file> // q{};
}

1;
