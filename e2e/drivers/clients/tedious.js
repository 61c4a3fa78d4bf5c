// Runs a plan (see plan_test.go) with tedious. Given "prepare", it uses sp_prepare and sp_execute.
const { Connection, Request, TYPES } = require('tedious');

const plan = JSON.parse(require('fs').readFileSync(0, 'utf8'));
const prepare = process.argv[2] === 'prepare';
const connection = new Connection({
  server: plan.Host,
  authentication: { type: 'default', options: { userName: plan.User, password: plan.Password } },
  options: { port: plan.Port, database: plan.Database, encrypt: plan.Encrypt, trustServerCertificate: true, serverName: 'localhost' },
});
const prepared = new Map();
let finish;

function send(start) {
  return new Promise((resolve, reject) => {
    finish = (error) => (error ? reject(error) : resolve());
    start();
  });
}

function newRequest(step) {
  const request = new Request(step.SQL, (error) => finish(error));
  request.on('row', (columns) => console.log(JSON.stringify(columns.map((c) => [c.metadata.colName, c.metadata.type.name, c.value]))));
  if (step.Region) request.addParameter('region', TYPES.NVarChar, step.Region, { length: 20 });
  return request;
}

async function run(step) {
  if (!prepare || !step.Region) return send(() => connection.execSql(newRequest(step)));
  if (!prepared.has(step.SQL)) {
    const request = newRequest(step).on('prepared', () => finish()).on('error', (error) => finish(error));
    await send(() => connection.prepare(request));
    prepared.set(step.SQL, request);
  }
  return send(() => connection.execute(prepared.get(step.SQL), { region: step.Region }));
}

async function main() {
  await send(() => connection.connect(finish));
  for (const step of plan.Steps) {
    await run(step);
    console.log(plan.Separator);
  }
  for (const request of prepared.values()) await send(() => connection.unprepare(request));
  connection.close();
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
