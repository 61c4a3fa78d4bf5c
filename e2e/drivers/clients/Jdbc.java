import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.sql.*;
import java.util.*;

/**
 * Runs steps on one JDBC connection (see jdbc_test.go). Java has no JSON reader, so the input is fields
 * that end in NUL: the URL, the user, the password and the separator, then a statement and a region for each step.
 *
 * <p>A statement that starts with a full stop is a call of the JDBC API instead: see {@link #call}.
 */
public class Jdbc {
    static final PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    static final Map<String, PreparedStatement> prepared = new HashMap<>();
    static Connection connection;

    public static void main(String[] driver) throws Exception {
        Class.forName(driver[0]);
        Scanner in = new Scanner(System.in, StandardCharsets.UTF_8).useDelimiter("\0");
        connection = DriverManager.getConnection(in.next(), in.next(), in.next());
        String separator = in.next();
        while (in.hasNext()) {
            String sql = in.next(), region = in.next();
            if (sql.startsWith(".")) {
                call(sql.split(" ", 2));
            } else {
                run(sql, region);
            }
            out.println(separator);
        }
        connection.close();
    }

    static void call(String[] words) throws Exception {
        switch (words[0]) {
            case ".autocommit" -> connection.setAutoCommit(Boolean.parseBoolean(words[1]));
            case ".commit" -> connection.commit();
            case ".rollback" -> connection.rollback();
            case ".isolation" -> connection.setTransactionIsolation(Connection.class.getField("TRANSACTION_" + words[1]).getInt(null));
            case ".scroll" -> {
                try (Statement cursor = connection.createStatement(ResultSet.TYPE_SCROLL_INSENSITIVE, ResultSet.CONCUR_READ_ONLY)) {
                    print(cursor.executeQuery(words[1]));
                }
            }
            case ".scroll-prepared" -> {
                try (PreparedStatement cursor = connection.prepareStatement(words[1], ResultSet.TYPE_SCROLL_INSENSITIVE, ResultSet.CONCUR_READ_ONLY)) {
                    for (int bound = 2; bound < 5; bound++) {
                        cursor.setInt(1, bound);
                        print(cursor.executeQuery());
                    }
                }
            }
            default -> throw new IllegalArgumentException("unknown step " + words[0]);
        }
    }

    /** A prepared statement is kept, so that the driver goes on to sp_prepexec and sp_execute. */
    static void run(String sql, String region) throws SQLException {
        if (region.isEmpty()) {
            try (Statement statement = connection.createStatement()) {
                report(statement, statement.execute(sql));
            }
            return;
        }
        if (!prepared.containsKey(sql)) {
            prepared.put(sql, connection.prepareStatement(sql.replace("@region", "?")));
        }
        PreparedStatement statement = prepared.get(sql);
        statement.setString(1, region);
        report(statement, statement.execute());
    }

    static void report(Statement statement, boolean hasRows) throws SQLException {
        if (hasRows) {
            print(statement.getResultSet());
        } else {
            out.println("affected " + statement.getUpdateCount());
        }
    }

    static void print(ResultSet rows) throws SQLException {
        ResultSetMetaData columns = rows.getMetaData();
        while (rows.next()) {
            StringJoiner line = new StringJoiner("|");
            for (int i = 1; i <= columns.getColumnCount(); i++) {
                line.add(columns.getColumnLabel(i) + " " + columns.getColumnTypeName(i) + " " + rows.getString(i));
            }
            out.println(line);
        }
        rows.close();
    }
}
