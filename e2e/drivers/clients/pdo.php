<?php
// Runs a plan (see plan_test.go) with PDO on FreeTDS, which writes a parameter's value into the text.
$plan = json_decode(stream_get_contents(STDIN));
$connection = new PDO("dblib:host=$plan->Host:$plan->Port;dbname=$plan->Database;charset=UTF-8;version=7.4", $plan->User, $plan->Password);
// DB-Library starts with these off, and Fabric's rules want them on.
$connection->exec('SET ANSI_NULLS ON; SET ANSI_PADDING ON; SET ANSI_WARNINGS ON; SET CONCAT_NULL_YIELDS_NULL ON; SET QUOTED_IDENTIFIER ON');
foreach ($plan->Steps as $step) {
    $statement = $connection->prepare(str_replace('@region', '?', $step->SQL));
    $statement->execute($step->Region ? [$step->Region] : []);
    foreach ($statement->fetchAll(PDO::FETCH_ASSOC) as $row) {
        echo json_encode($row, JSON_UNESCAPED_UNICODE), "\n";
    }
    $statement->closeCursor();
    echo $plan->Separator, "\n";
}
