# Runs a plan (see plan_test.go) with DBD::Sybase on FreeTDS, which has no parameters for SQL Server.
use strict;
use warnings;
use DBI;
use JSON::PP;

my $plan = decode_json(do { local $/; <STDIN> });
my $connection = DBI->connect("dbi:Sybase:server=$plan->{Host}:$plan->{Port};database=$plan->{Database};charset=UTF-8",
    $plan->{User}, $plan->{Password}, { RaiseError => 1 });
for my $step (@{ $plan->{Steps} }) {
    my $region = $connection->quote($step->{Region});
    my $statement = $connection->prepare($step->{SQL} =~ s/\@region/$region/r);
    $statement->execute;
    while ($statement->{NUM_OF_FIELDS} and my @row = $statement->fetchrow_array) {
        print join('|', map { $_ // 'NULL' } @row), "\n";
    }
    $statement->finish;
    print "$plan->{Separator}\n";
}
$connection->disconnect;
