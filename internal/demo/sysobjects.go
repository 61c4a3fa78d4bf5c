package demo

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

const objectColumns = `name name, object_id int, principal_id int, schema_id int, parent_object_id int, type char2, type_desc name,
	create_date datetime, modify_date datetime, is_ms_shipped bit`

var objectViews = []systemView{
	{name: "objects", key: "object_id", columns: objectColumns, rows: each(objectRow)},
	{name: "all_objects", key: "object_id", columns: objectColumns, rows: allObjectRows},
	{name: "views", key: "object_id", columns: objectColumns, rows: each(objectRow, kindView)},
	{name: "procedures", key: "object_id", columns: objectColumns, rows: each(objectRow, kindProcedure)},
	{
		name: "tables", key: "object_id",
		columns: objectColumns + ", is_memory_optimized bit, is_external bit, is_filetable bit, temporal_type tinyint, history_table_id int",
		rows:    each(func(q *scan, o *object) { q.row(append(objectValues(o), zero, zero, zero, zero, null)...) }, kindTable),
	},
	{
		name: "synonyms", key: "object_id", columns: objectColumns + ", base_object_name text",
		rows: each(func(q *scan, o *object) { q.row(append(objectValues(o), text(o.target.String()))...) }, kindSynonym),
	},
	{name: "schemas", columns: "name name, schema_id int, principal_id int", rows: func(q *scan) {
		for _, s := range q.db.schemas {
			q.row(text(s.name), number(s.id), number(s.owner))
		}
	}},
	{
		name: "columns", key: "object_id", rows: each(columnRows),
		columns: `object_id int, name name, column_id int, system_type_id tinyint, user_type_id int, max_length smallint, precision tinyint,
			scale tinyint, collation_name name, is_nullable bit, is_identity bit, is_computed bit, is_masked bit, is_hidden bit, encryption_type int`,
	},
	{
		name: "computed_columns", key: "object_id", columns: "object_id int, name name, column_id int, definition long, is_persisted bit",
		rows: each(func(q *scan, o *object) {
			for _, c := range filtered(o.columns, func(c *column) bool { return c.computed != nil }) {
				q.row(number(o.id), text(c.name), number(c.id), when(q.seesDefinition(o), text(c.computedText)), zero)
			}
		}, kindTable),
	},
	{
		name: "masked_columns", key: "object_id", columns: "object_id int, name name, column_id int, is_masked bit, masking_function text",
		rows: each(maskedColumnRows, kindTable),
	},
	{name: "types", columns: "name name, system_type_id tinyint, user_type_id int, schema_id int, is_user_defined bit", rows: func(q *scan) {
		for kind := engine.KindBinary; kind <= engine.KindDateTimeOffset; kind++ {
			id := number(typeFacts[kind].id)
			q.row(text(engine.Type{Kind: kind}.Name()), id, id, number(sysSchemaID), zero)
		}
	}},
	{
		name: "sql_modules", key: "object_id",
		columns: "object_id int, definition long, uses_ansi_nulls bit, uses_quoted_identifier bit, is_schema_bound bit, execute_as_principal_id int",
		rows: each(func(q *scan, o *object) {
			m, executeAs := o.module, when(o.module.executeAs != 0, number(o.module.executeAs))
			q.row(number(o.id), q.definition(o), truth(m.options&tsql.ANSINullsBit != 0), truth(m.options&tsql.QuotedIdentifierBit != 0), truth(m.schemaBound), executeAs)
		}, moduleKinds...),
	},
	{
		name: "sql_expression_dependencies", key: "referencing_id", restricted: true,
		columns: `referencing_id int, referencing_minor_id int, referencing_class tinyint, referenced_class tinyint, referenced_server_name name,
			referenced_database_name name, referenced_schema_name name, referenced_entity_name name, referenced_id int, referenced_minor_id int,
			is_caller_dependent bit, is_ambiguous bit`,
		rows: each(dependencyRows, moduleKinds...),
	},
	{
		name: "partitions", key: "object_id", columns: "partition_id bigint, object_id int, index_id int, partition_number int, hobt_id bigint, rows bigint",
		rows: partitionRows,
	},
	{
		name: "internal_tables", key: "parent_id", columns: "object_id int, parent_id int, internal_type tinyint",
		rows: each(func(q *scan, o *object) {
			const changeTracking = 209
			if o.tracking != nil {
				q.row(number(o.id+internalIDs), number(o.id), number(changeTracking))
			}
		}, kindTable),
	},
	{
		name: "indexes", key: "object_id", columns: "object_id int, name name, index_id int, type tinyint, is_unique bit, is_primary_key bit, is_unique_constraint bit",
		rows: each(indexRows, kindTable),
	},
	{
		name: "foreign_keys", key: "referenced_object_id", rows: foreignKeyRows,
		columns: "name name, object_id int, parent_object_id int, referenced_object_id int, is_disabled bit, delete_referential_action tinyint, update_referential_action tinyint",
	},
	{
		name: "change_tracking_tables", key: "object_id",
		columns: "object_id int, is_track_columns_updated_on bit, min_valid_version bigint, begin_version bigint, cleanup_version bigint",
		rows: each(func(q *scan, o *object) {
			if t := o.tracking; t != nil {
				q.row(number(o.id), zero, engine.Int(t.minValid), engine.Int(t.begin), zero)
			}
		}, kindTable),
	},
}

// emptyViews describe what cannot be created here.
var emptyViews = []systemView{
	{name: "triggers", columns: "name name, object_id int, parent_class tinyint, parent_id int, is_disabled bit, is_instead_of_trigger bit"},
	{name: "database_audit_specifications", columns: "name name, database_specification_id int, is_state_enabled bit"},
	{name: "server_audit_specifications", columns: "name name, server_specification_id int, is_state_enabled bit"},
	{name: "database_audit_specification_details", columns: "database_specification_id int, " + auditColumns},
	{name: "server_audit_specification_details", columns: "server_specification_id int, " + auditColumns},
}

const auditColumns = "audit_action_id name, audit_action_name name, class tinyint, major_id int, minor_id int, audited_principal_id int, is_group bit"

const informationTableColumns = "TABLE_CATALOG name, TABLE_SCHEMA name, TABLE_NAME name, "

var informationViews = []systemView{
	{name: "TABLES", columns: informationTableColumns + "TABLE_TYPE name", rows: each(func(q *scan, o *object) {
		q.row(text(q.db.name), text(q.db.schema(o.schema).name), text(o.name), either(o.kind == kindView, "VIEW", "BASE TABLE"))
	}, kindTable, kindView)},
	{
		name: "COLUMNS", rows: each(informationColumnRows, kindTable, kindView),
		columns: informationTableColumns + `COLUMN_NAME name, ORDINAL_POSITION int, IS_NULLABLE name, DATA_TYPE name,
			CHARACTER_MAXIMUM_LENGTH int, NUMERIC_PRECISION tinyint, NUMERIC_SCALE int, COLLATION_NAME name`,
	},
}

func objectValues(o *object) []engine.Datum {
	return []engine.Datum{
		text(o.name), number(o.id), null, number(o.schema), zero, o.kind.code(), text(kindDescriptions[o.kind]),
		when(o.system == nil, datetime(o.created)), when(o.system == nil, datetime(o.modified)), truth(o.system != nil),
	}
}

func objectRow(q *scan, o *object) { q.row(objectValues(o)...) }

func allObjectRows(q *scan) {
	each(objectRow)(q)
	for _, o := range systemObjects.all {
		if q.id.IsNull() || q.id == number(o.id) {
			objectRow(q, o)
		}
	}
}

func (r *rights) definition(o *object) engine.Datum {
	if o.module == nil || o.module.encrypted || !r.seesDefinition(o) {
		return null
	}
	return text(o.module.definition)
}

// typeFacts holds each type's id, and the size and precision of those for which they are fixed.
var typeFacts = map[engine.Kind]struct{ id, size, precision int }{
	engine.KindBinary: {id: 173}, engine.KindVarBinary: {id: 165}, engine.KindChar: {id: 175}, engine.KindVarChar: {id: 167},
	engine.KindNChar: {id: 239}, engine.KindNVarChar: {id: 231}, engine.KindGUID: {36, 16, 0}, engine.KindBit: {104, 1, 1},
	engine.KindTinyInt: {48, 1, 3}, engine.KindSmallInt: {52, 2, 5}, engine.KindInt: {56, 4, 10}, engine.KindBigInt: {127, 8, 19},
	engine.KindSmallMoney: {122, 4, 10}, engine.KindMoney: {60, 8, 19}, engine.KindNumeric: {108, 17, 0}, engine.KindDecimal: {106, 17, 0},
	engine.KindReal: {59, 4, 24}, engine.KindFloat: {62, 8, 53}, engine.KindTime: {41, 5, 16}, engine.KindDate: {40, 3, 10},
	engine.KindSmallDateTime: {58, 4, 16}, engine.KindDateTime: {61, 8, 23}, engine.KindDateTime2: {42, 8, 27}, engine.KindDateTimeOffset: {43, 10, 34},
}

func isString(t engine.Type) bool { return t.Kind >= engine.KindChar && t.Kind <= engine.KindNVarChar }
func isNumber(t engine.Type) bool { return t.Kind >= engine.KindTinyInt && t.Kind <= engine.KindFloat }

func precision(t engine.Type) engine.Datum { return number(t.Precision + typeFacts[t.Kind].precision) }

func maxLength(t engine.Type) engine.Datum {
	if t.Length > 0 && (t.Kind == engine.KindNChar || t.Kind == engine.KindNVarChar) {
		return number(2 * t.Length)
	}
	return number(t.Length + typeFacts[t.Kind].size)
}

func columnRows(q *scan, o *object) {
	for _, c := range o.columns {
		typeID := number(cmp.Or(c.textType, typeFacts[c.typ.Kind].id))
		q.row(number(o.id), text(c.name), number(c.id), typeID, typeID, maxLength(c.typ), precision(c.typ), number(c.typ.Scale),
			when(isString(c.typ), text(collationName)), truth(c.nullable), truth(c.identity != nil), truth(c.computed != nil), truth(c.mask != nil), zero, null)
	}
}

func informationColumnRows(q *scan, o *object) {
	for i, c := range o.columns {
		q.row(text(q.db.name), text(q.db.schema(o.schema).name), text(o.name), text(c.name), number(i+1), either(c.nullable, "YES", "NO"),
			text(c.typ.Name()), when(c.typ.Length != 0, number(c.typ.Length)), when(isNumber(c.typ), precision(c.typ)),
			when(isNumber(c.typ), number(c.typ.Scale)), when(isString(c.typ), text(collationName)))
	}
}

func dependencyRows(q *scan, o *object) {
	if !q.seesDefinition(o) {
		return
	}
	inside := scope{session: q.session, module: o}
	seen := map[string]bool{}
	for _, name := range o.module.references {
		target := inside.lookup(name)
		if key := fold(name.String()); seen[key] || target != nil && target.system != nil {
			continue
		}
		seen[fold(name.String())] = true
		id, byCaller := null, target != nil && target.kind == kindProcedure && name.IsBare()
		if target != nil && target.database == o.database && !byCaller {
			id = number(target.id)
		}
		q.row(number(o.id), zero, one, one, optional(name.Server), optional(name.Database), optional(name.Schema), text(name.Object),
			id, zero, truth(byCaller), zero)
	}
}

// references lists the lasting objects that a definition names.
func references(definition tsql.Node) []tsql.ObjectName {
	var names []tsql.ObjectName
	for _, read := range tsql.Reads(definition) {
		if read.CTE == "" || fold(read.CTE) != fold(read.Name.Object) {
			names = append(names, read.Name)
		}
	}
	tsql.Inspect(definition, func(node tsql.Node) bool {
		var target tsql.TableSource
		switch n := node.(type) {
		case *tsql.Exec:
			names = append(names, n.Procedure)
		case *tsql.Call:
			if n.BuiltIn == "" {
				names = append(names, n.Name)
			}
		case *tsql.Insert:
			target = n.Target
		case *tsql.Update:
			target = n.Target
		case *tsql.Delete:
			target = n.Target
		}
		if table, ok := target.(*tsql.Table); ok && !table.IsVariable {
			names = append(names, table.Name)
		}
		return true
	})
	return filtered(names, func(n tsql.ObjectName) bool {
		return n.Object != "" && !n.IsTemp() && !strings.HasPrefix(fold(n.Object), "sp_")
	})
}

// internalIDs is added to a table's id to give that of its record of changes.
const internalIDs = 1 << 30

func partitionRows(q *scan) {
	asked := q.id
	if asked.Int() > internalIDs {
		q.id = engine.Int(asked.Int() - internalIDs)
	}
	each(func(q *scan, o *object) {
		if asked.Int() < internalIDs {
			q.row(number(o.id), number(o.id), o.heapOrClustered(), one, number(o.id), engine.Int(o.counters.rows.Load()))
		}
		if id := number(o.id + internalIDs); o.tracking != nil && (asked.IsNull() || asked == id) {
			q.row(id, id, one, one, id, engine.Int(o.counters.trackedChanges.Load()))
		}
	}, kindTable)(q)
}

func indexRows(q *scan, o *object) {
	if o.primaryKey() == nil {
		q.row(number(o.id), null, zero, zero, zero, zero, zero)
	}
	for i, x := range o.indexes {
		id := i + 2
		if x.primary {
			id = 1
		}
		q.row(number(o.id), text(x.name), number(id), number(min(id, 2)), truth(x.unique), truth(x.primary), truth(x.constraint && !x.primary))
	}
}

const noAction = "NO ACTION"

// referentialActions are in the order that sys.foreign_keys numbers them.
var referentialActions = []string{noAction, "CASCADE", "SET NULL"}

func foreignKeyRows(q *scan) {
	for _, parent := range q.objects() {
		for _, key := range parent.referencedBy {
			if q.sees(q.world.object(key.child)) {
				q.row(text(key.name), number(key.id), number(key.child), number(key.parent), zero,
					number(slices.Index(referentialActions, key.onDelete)), number(slices.Index(referentialActions, key.onUpdate)))
			}
		}
	}
}

// code is the kind as sys.objects spells it, padded to two characters.
func (k objectKind) code() engine.Datum { return text(fmt.Sprintf("%-2s", k)) }
