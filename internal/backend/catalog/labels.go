package catalog

// A result's sensitivity labels are part of its reply, for the drivers that ask for them. Nothing
// says that a new label moves its table's modify_date, so labels are read with the marks and the
// definitions. The view and its permission exist from SQL Server 2019; before it, asking for the
// permission gives NULL. The id 0 says that the monitor cannot see labels.
const labelsSQL = `IF HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW ANY SENSITIVITY CLASSIFICATION') = 1
SELECT l.major_id, l.minor_id, CAST(l.label AS nvarchar(256)), CAST(l.label_id AS nvarchar(256)),
  CAST(l.information_type AS nvarchar(256)), CAST(l.information_type_id AS nvarchar(256)), l.[rank]
FROM sys.sensitivity_classifications AS l WHERE l.class = 1 AND l.major_id IN ({ids}) ORDER BY l.major_id, l.minor_id
ELSE SELECT 0`

// hasLabels reports whether the platform's marks and descriptions include labelsSQL.
func (d *dialect) hasLabels() bool { return d.platform == SQLServer || d.platform == AzureSQL }

// withLabels adds labelsSQL to a query on {ids}.
func (d *dialect) withLabels(query string) string {
	if !d.hasLabels() {
		return query
	}
	return query + ";\n" + labelsSQL
}

// readLabels returns each table's labels as evidence, and whether the monitor can see labels.
func (d *dialect) readLabels(r *reply) (labels map[int64]string, seen bool) {
	if !d.hasLabels() {
		return nil, false
	}
	labels = map[int64]string{}
	for row := range r.rows() {
		labels[r.int64()] += string(appendEvidence(nil, row))
	}
	if _, hidden := labels[0]; hidden {
		return nil, false
	}
	return labels, true
}

func (g graph) recordLabels(labels map[int64]string) {
	for id, label := range labels {
		if n := g[id]; n != nil {
			n.evidence = append(n.evidence, label...)
		}
	}
}
