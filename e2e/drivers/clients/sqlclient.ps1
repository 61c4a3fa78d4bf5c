# Runs a plan (see plan_test.go) with System.Data.SqlClient.
param([ValidateSet('pooled', 'prepare', 'mars')] [string] $Mode)
$ErrorActionPreference = 'Stop'
[Console]::InputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new()
$plan = [Console]::In.ReadToEnd() | ConvertFrom-Json

$settings = [System.Data.SqlClient.SqlConnectionStringBuilder]::new($plan.Options)
$settings['Server'] = "$($plan.Host),$($plan.Port)"
$settings['Database'] = $plan.Database
$settings['User ID'] = $plan.User
$settings['Password'] = $plan.Password
$settings['Encrypt'] = $plan.Encrypt
$settings['TrustServerCertificate'] = $true
$settings['MultipleActiveResultSets'] = $Mode -eq 'mars'
$connection = [System.Data.SqlClient.SqlConnection]::new($settings.ConnectionString)
$prepared = @{}

function Get-StepCommand($step) {
    $command = $prepared[$step.SQL]
    if (-not $command) {
        $command = [System.Data.SqlClient.SqlCommand]::new($step.SQL, $connection)
        if ($step.Region) { $null = $command.Parameters.Add('@region', [Data.SqlDbType]::NVarChar, 20) }
        if ($Mode -eq 'prepare') {
            $command.Prepare()
            $prepared[$step.SQL] = $command
        }
    }
    if ($step.Region) { $command.Parameters[0].Value = $step.Region }
    $command
}

function Invoke-Step($step) {
    $reader = (Get-StepCommand $step).ExecuteReader()
    while ($reader.Read()) {
        (0..($reader.FieldCount - 1)).ForEach({ "$($reader.GetName($_)) $($reader.GetDataTypeName($_)) $($reader.GetValue($_))" }) -join '|'
    }
    $reader.Close()
    "affected $($reader.RecordsAffected)"
}

$connection.Open()
foreach ($step in $plan.Steps) {
    if ($Mode -eq 'mars') {
        $held = [System.Data.SqlClient.SqlCommand]::new($plan.Held, $connection).ExecuteReader()
        $sum = if ($held.Read()) { $held.GetInt32(0) }
    }
    Invoke-Step $step
    if ($Mode -eq 'mars') {
        while ($held.Read()) { $sum += $held.GetInt32(0) }
        $held.Close()
        "held $sum"
    }
    $plan.Separator
    if ($Mode -ne 'prepare') {
        # The next request carries the reset bit.
        $connection.Close()
        $connection.Open()
    }
}
$connection.Close()
