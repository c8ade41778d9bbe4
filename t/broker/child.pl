#!/usr/bin/perl
# A stdio server that does as it is told, for the faults that no real server shows on request.
#
# DIR/setup.json says what it offers, and is read again for each message. A request's argument "steps" says what
# it does about that request; without any, it answers with the request as it came. What it reads goes to DIR/heard.
use strict;
use warnings;
use JSON::PP;

my ($dir) = @ARGV;
my $json = JSON::PP->new->utf8->allow_nonref;
my (@held, @unread);
$| = 1;

sub setup {
    open my $file, '<', "$dir/setup.json" or die "$dir/setup.json: $!\n";
    local $/;
    return $json->decode(<$file>);
}

sub record {
    my ($name, $line) = @_;
    open my $file, '>>', "$dir/$name" or die "$dir/$name: $!\n";
    return syswrite $file, $line;
}

sub hear {
    my $line = <STDIN> // exit;
    record(heard => $line);
    return { %{ $json->decode($line) }, line => $line };
}

sub tell_broker { return print $json->encode({ jsonrpc => '2.0', @_ }), "\n" }

sub is_stateless { return setup()->{revision} ge '2026' }

sub answer {
    my ($request, %result) = @_;
    return tell_broker(id => $request->{id}, result => { is_stateless() ? (resultType => 'complete') : (), %result });
}

sub answer_text {
    my ($request, $text) = @_;
    return answer($request, content => [ { type => 'text', text => $text } ]);
}

# Returns nothing if the request has ended with the questions.
sub ask {
    my ($request, $questions) = @_;
    if (is_stateless()) {
        return $request->{params}{inputResponses} if ($request->{params}{requestState} // '') eq 'of the child';
        answer($request, resultType => 'input_required', requestState => 'of the child', inputRequests => $questions);
        return;
    }
    my %answers;
    for my $key (sort keys %$questions) {
        tell_broker(id => $key, %{ $questions->{$key} });
        my $message;
        push @unread, $message while ($message = hear())->{method};
        $answers{$key} = $message->{result} // { error => $message->{error} };
    }
    return \%answers;
}

# Says whether the request is still to be answered.
sub perform {
    my ($request, $steps) = @_;
    for my $step (@$steps) {
        my ($verb, $value, $more) = @$step;
        my $token = $request->{params}{_meta}{progressToken};
        if    ($verb eq 'notify')   { tell_broker(method => $value, params => $more // {}) }
        elsif ($verb eq 'progress') { tell_broker(method => 'notifications/progress', params => { progressToken => $token, progress => $value }) }
        elsif ($verb eq 'print')    { print $value x ($more // 1) }
        elsif ($verb eq 'complain') { print STDERR $value x ($more // 1) }
        elsif ($verb eq 'flood')    { print $value while 1 }
        elsif ($verb eq 'exit')     { exit $value }
        elsif ($verb eq 'linger')   { hear(); exit $value }
        elsif ($verb eq 'dawdle')   { sleep $value }
        elsif ($verb eq 'hoard')    { answer($request, resultType => 'input_required', requestState => 'x' x $value, inputRequests => $more); return }
        elsif ($verb eq 'defer')    { next if $request->{params}{requestState}; answer($request, resultType => 'input_required', requestState => $value); return }
        elsif ($verb eq 'say')      { print $value =~ s/\bID\b/$request->{id}/gr, "\n" }
        elsif ($verb eq 'raw')      { perform($request, [ [ say => $value ] ]); return }
        elsif ($verb eq 'freeze')   { sleep }
        elsif ($verb eq 'release')  { perform(@$_) and answer_text($_->[0], 'released') for splice @held }
        elsif ($verb eq 'hold')     { push @held, [ $request, $value // [] ]; return }
        elsif ($verb eq 'error')    { tell_broker(id => $request->{id}, error => $value); return }
        elsif ($verb eq 'result')   { print qq({"jsonrpc":"2.0","id":$request->{id},"result":$value}\n); return }
        elsif ($verb eq 'large')    { print qq({"jsonrpc":"2.0","id":$request->{id},"result":{"content":[{"type":"text","text":"), 'x' x $value, qq("}]}}\n); return }
        elsif ($verb eq 'ask')      { answer_text($request, $json->encode(ask($request, $value) // return)); return }
        else                        { die "no such step: $verb\n" }
    }
    return 1;
}

my %lists = ('tools/list' => 'tools', 'prompts/list' => 'prompts', 'resources/list' => 'resources', 'resources/templates/list' => 'resourceTemplates');

sub serve {
    my ($request) = @_;
    my ($setup, $method, $params) = (setup(), $request->{method}, $request->{params});
    my $steps = $setup->{on}{$method} // $params->{arguments}{steps} // [];
    return unless perform($request, $steps) && exists $request->{id};
    my %about = (capabilities => $setup->{capabilities}, $setup->{instructions} ? (instructions => $setup->{instructions}) : ());
    if (my $member = $lists{$method}) {
        my @rest = @{ $setup->{$member} // [] };
        my %places = %{ $setup->{cursors} // {} };
        my ($start, $size) = ($places{ $params->{cursor} // 'none' } // $params->{cursor} // 0, $setup->{page} // 1e6);
        my @page = splice @rest, $start, $size;
        return answer($request, $member => \@page, @rest > $start ? (nextCursor => { reverse %places }->{ $start + $size } // '' . ($start + $size)) : ());
    }
    if ($method eq 'subscriptions/listen') {
        my $meta = { 'io.modelcontextprotocol/subscriptionId' => $request->{id} };
        return tell_broker(method => 'notifications/subscriptions/acknowledged', params => { _meta => $meta, %$params{notifications} });
    }
    return answer($request, %about, supportedVersions => [ $setup->{revision} ]) if $method eq 'server/discover' && is_stateless();
    return answer($request, %about, protocolVersion => $setup->{revision})       if $method eq 'initialize';
    return answer_text($request, $request->{line})                               if $method eq 'tools/call';
    return answer($request, contents => [ { uri => $params->{uri}, text => $dir } ]) if $method eq 'resources/read';
    return answer($request, messages => [], description => "$dir $params->{name}")   if $method eq 'prompts/get';
    return answer($request, completion => { values => [ $params->{ref}{name} // $params->{ref}{uri} ] }) if $method eq 'completion/complete';
    return answer($request) if $method =~ /subscribe$|setLevel$/;
    return tell_broker(id => $request->{id}, error => { code => -32601, message => 'Method not found' });
}

record(starts => "$$\n");
perform({}, setup()->{on}{start} // []);
while (my $message = shift @unread // hear()) {
    serve($message) if $message->{method};
}
