<?php
// Runs a plan (see plan_test.go) with Microsoft's sqlsrv, which by default fails a query that brings a message.
// The argument "mars" keeps its default of MARS, under a name that does not tell of PHP.
function must($result)
{
    return $result !== false ? $result : throw new Exception(json_encode(sqlsrv_errors()));
}

$plan = json_decode(stream_get_contents(STDIN));
$connection = must(sqlsrv_connect("$plan->Host,$plan->Port", [
    'Database' => $plan->Database, 'UID' => $plan->User, 'PWD' => $plan->Password, 'CharacterSet' => 'UTF-8',
    'Encrypt' => $plan->Encrypt, 'TrustServerCertificate' => true,
] + (in_array('mars', $argv) ? ['APP' => 'shop'] : ['MultipleActiveResultSets' => false])));
foreach ($plan->Steps as $step) {
    $statement = must(sqlsrv_query($connection, str_replace('@region', '?', $step->SQL), $step->Region ? [$step->Region] : []));
    while (sqlsrv_num_fields($statement) && $row = must(sqlsrv_fetch_array($statement, SQLSRV_FETCH_ASSOC))) {
        echo json_encode($row, JSON_UNESCAPED_UNICODE), "\n";
    }
    sqlsrv_free_stmt($statement);
    echo $plan->Separator, "\n";
}
