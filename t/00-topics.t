#!/usr/bin/env perl
use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;
use Topic;

# No Rust test may escape prove.
my %topics = map { (split /::/)[0] => 1 } Topic::names();
for my $topic (sort keys %topics) {
    my @files = glob "t/[0-9][0-9]-$topic.t";
    is scalar @files, 1, "$topic has one t/NN-$topic.t";
}
done_testing;
