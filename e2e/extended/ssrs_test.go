package extended

// Reporting Services runs each dataset on a pooled SqlClient connection: a
// procedure by RPC, or a text with parameters through sp_executesql.
var ssrs = replay{
	name: "SSRS", queries: 12, fabricHits: 2, extendedHits: 12, objects: reportObjects, scratch: true,
	refresh: func(p *player) {
		from, to := newYear("@From", "datetime", 2024), newYear("@To", "datetime", 2025)
		for _, dataset := range []request{
			batch("SELECT DISTINCT region FROM dbo.stores ORDER BY region"),
			batch("SELECT DATEADD(month, DATEDIFF(month, 0, GETDATE()), 0) AS DefaultFrom, MAX(sale_date) AS DefaultTo FROM dbo.sales"),
			procedure("dbo.rptCategories"),
			procedure("dbo.rptSalesByRegion", from, to, nvarchar("@Region", "North")),
			procedure("rptSalesByRegion", from, to),
			procedure("dbo.rptProducts", nvarchar("@Categories", "Bikes,Toys")),
			procedure("dbo.rptTopCustomers", integer("@Count", 5)),
			procedure("dbo.rptStoreShare", integer("@Year", 2024)),
			procedure("dbo.rptYearToDate"),
			executeSQL("EXEC dbo.rptStoreShare @Year", integer("@Year", 2023)),
			// The values of a multi-value parameter are written into the text.
			executeSQL(`SELECT s.name, SUM(f.amount) AS total FROM dbo.sales AS f INNER JOIN dbo.stores AS s ON s.id = f.store_id
				WHERE s.region IN (N'North',N'East') AND f.sale_date >= @From GROUP BY s.name ORDER BY s.name`, from),
			executeSQL(`DECLARE @Total decimal(18, 2); SELECT @Total = SUM(amount) FROM dbo.sales WHERE sale_date < @To;
				SELECT quantity, SUM(amount) / @Total AS share FROM dbo.sales WHERE sale_date < @To GROUP BY quantity ORDER BY quantity`, to),
		} {
			p.query(pooled(dataset))
		}
		p.unrepeatable(pooled(procedure("dbo.rptLastHour")))
	},
}

var reportObjects = []string{
	`CREATE FUNCTION dbo.net (@gross decimal(12, 2)) RETURNS decimal(12, 2) AS BEGIN RETURN @gross / 1.2 END`,
	`CREATE PROCEDURE dbo.rptCategories AS SELECT category FROM products UNION SELECT N'(All)' ORDER BY 1`,
	`CREATE PROCEDURE dbo.rptSalesByRegion @From datetime, @To datetime, @Region nvarchar(30) = NULL AS BEGIN
		SET NOCOUNT ON;
		SELECT s.region, SUM(dbo.net(f.amount)) AS net FROM dbo.sales f WITH (NOLOCK) JOIN dbo.stores s WITH (NOLOCK) ON s.id = f.store_id
		WHERE f.sale_date >= @From AND f.sale_date < @To AND (@Region IS NULL OR s.region = @Region) GROUP BY s.region ORDER BY s.region
		OPTION (RECOMPILE);
	END`,
	`CREATE PROCEDURE dbo.rptProducts @Categories nvarchar(4000) AS BEGIN
		SET NOCOUNT ON;
		DECLARE @Chosen TABLE (category nvarchar(30));
		INSERT INTO @Chosen SELECT value FROM STRING_SPLIT(@Categories, ',');
		SELECT p.name, p.price FROM dbo.products p WHERE p.category IN (SELECT category FROM @Chosen) ORDER BY p.id;
	END`,
	`CREATE PROCEDURE dbo.rptTopCustomers @Count int AS BEGIN
		SET NOCOUNT ON;
		IF @Count IS NULL OR @Count < 1 SET @Count = 10;
		SELECT TOP (@Count) c.name, RANK() OVER (ORDER BY SUM(f.amount) DESC) AS place
		FROM dbo.sales f JOIN dbo.customers c ON c.id = f.customer_id GROUP BY c.name ORDER BY place, c.name;
	END`,
	`CREATE PROCEDURE dbo.rptStoreShare @Year int AS BEGIN
		SET NOCOUNT ON;
		IF OBJECT_ID('tempdb..#totals') IS NOT NULL DROP TABLE #totals;
		SELECT f.store_id, SUM(f.amount) AS total INTO #totals FROM dbo.sales f JOIN dbo.dates d ON d.date = f.sale_date WHERE d.year = @Year GROUP BY f.store_id;
		SELECT s.name, t.total / (SELECT SUM(total) FROM #totals) AS share FROM #totals t JOIN dbo.stores s ON s.id = t.store_id ORDER BY s.name;
		DROP TABLE #totals;
	END`,
	`CREATE PROCEDURE dbo.rptYearToDate AS BEGIN
		SET NOCOUNT ON;
		DECLARE @Today date = GETDATE();
		DECLARE @Start date = DATEFROMPARTS(YEAR(@Today) - 5, 1, 1);
		EXEC dbo.rptSalesByRegion @Start, @Today;
	END`,
	`CREATE PROCEDURE dbo.rptLastHour AS SELECT COUNT(*) AS n FROM dbo.sales WHERE sale_date > DATEADD(hour, -1, GETDATE())`,
}
