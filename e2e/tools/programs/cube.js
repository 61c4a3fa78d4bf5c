// Asks Cube for its charts' data (see program_test.go), through the call behind /cubejs-api/v1/load.
process.env.CUBEJS_TELEMETRY = 'false';
const fs = require('fs');
const readline = require('readline');
const { CubejsServerCore } = require('@cubejs-backend/server-core');
const MSSqlDriver = require('@cubejs-backend/mssql-driver');

// Cube's own cache keeps an answer until a refresh key changes. These keys differ at every look, so it keeps one for a second.
const model = `
cube('Sales', {
  sql: 'SELECT * FROM dbo.sales',
  refreshKey: { sql: 'SELECT NEWID() AS refresh_key' },
  joins: { Stores: { relationship: 'belongsTo', sql: \`\${CUBE}.store_id = \${Stores}.id\` } },
  measures: {
    count: { type: 'count' },
    revenue: { sql: 'amount', type: 'sum' },
    mean: { sql: 'amount', type: 'avg' },
    customers: { sql: 'customer_id', type: 'countDistinct' },
  },
  dimensions: {
    id: { sql: 'id', type: 'number', primaryKey: true },
    product: { sql: 'product_id', type: 'number' },
    quantity: { sql: 'quantity', type: 'number' },
    sold: { sql: 'sold', type: 'time' },
  },
});
cube('Stores', {
  sql: 'SELECT * FROM dbo.stores',
  refreshKey: { sql: 'SELECT NEWID() AS refresh_key' },
  dimensions: { id: { sql: 'id', type: 'number', primaryKey: true }, region: { sql: 'region', type: 'string' } },
});`;

const in2024 = { dimension: 'Sales.sold', dateRange: ['2024-01-01', '2024-12-31'] };
const charts = [
  { measures: ['Sales.revenue', 'Sales.count'] },
  { measures: ['Sales.revenue'], dimensions: ['Stores.region'] },
  { measures: ['Sales.revenue'], timeDimensions: [{ ...in2024, granularity: 'month' }] },
  { measures: ['Sales.count'], timeDimensions: [{ dimension: 'Sales.sold', granularity: 'day' }] },
  { measures: ['Sales.customers'], dimensions: ['Stores.region'], order: { 'Stores.region': 'asc' } },
  { measures: ['Sales.mean'], dimensions: ['Sales.product'], filters: [{ member: 'Stores.region', operator: 'equals', values: ['Süd'] }] },
  { measures: ['Sales.revenue'], dimensions: ['Sales.product'], timeDimensions: [in2024], limit: 10 },
  { measures: ['Sales.revenue'], dimensions: ['Sales.quantity'], filters: [{ member: 'Sales.count', operator: 'gt', values: ['10'] }] },
];

function connect(source) {
  return new CubejsServerCore({
    telemetry: false,
    devServer: false,
    apiSecret: require('crypto').randomUUID(),
    cacheAndQueueDriver: 'memory',
    scheduledRefreshTimer: false,
    logger: () => {},
    orchestratorOptions: { continueWaitTimeout: 90, queryCacheOptions: { refreshKeyRenewalThreshold: 1 } },
    dbType: 'mssql',
    driverFactory: () => new MSSqlDriver({
      server: source.Host, port: Number(source.Port), user: source.User, password: source.Password, database: source.Database,
    }),
    repositoryFactory: () => ({ localPath: () => process.env.TOOL_HOME, dataSchemaFiles: async () => [{ fileName: 'shop.js', content: model }] }),
  });
}

function load(cube, query) {
  return new Promise((resolve, reject) => cube.apiGateway().load({
    query: { ...query, renewQuery: true },
    context: { requestId: require('crypto').randomUUID(), securityContext: {} },
    res: (reply) => (reply.error ? reject(new Error(reply.error)) : resolve(reply.data)),
  }));
}

async function main() {
  let cube;
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    if (request.Source) {
      await cube?.releaseConnections();
      cube = connect(request.Source);
    }
    fs.writeSync(3, JSON.stringify(request.Source ? charts.length : await load(cube, charts[request.Chart])) + '\n');
  }
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
