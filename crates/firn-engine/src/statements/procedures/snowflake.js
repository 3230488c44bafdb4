// The `snowflake` object of JavaScript procedures. This function runs one, and returns its ending as JSON.
(function (execute, warn, call) {
  const { parse, stringify } = JSON;
  const SOURCE = Symbol("SQL type and text");
  const DOCUMENTS = ["VARIANT", "OBJECT", "ARRAY"];
  const NOT_FINITE = { inf: Infinity, "-inf": -Infinity };

  // A Date that keeps the digits and the zone that a Date would lose.
  class SfDate extends Date {
    constructor(type, text) {
      const isZoned = /[+-]\d\d:\d\d$/.test(text);
      super(type === "DATE" ? text : text.replace(" ", "T").replace(/(\.\d{3})\d+/, "$1") + (isZoned ? "" : "Z"));
      Object.defineProperty(this, SOURCE, { value: [type, text, this.getTime()] });
    }
    getEpochSeconds() {
      return Math.floor(this.getTime() / 1000);
    }
    getNanoSeconds() {
      return Number((/\.(\d+)/.exec(this[SOURCE][1])?.[1] ?? "").padEnd(9, "0"));
    }
    getScale() {
      return this[SOURCE][0] === "DATE" ? 0 : 9;
    }
    getTimezone() {
      const [, sign, hours, minutes] = /([+-])(\d\d):(\d\d)$/.exec(this[SOURCE][1]) ?? ["", "+", 0, 0];
      return (sign === "-" ? -1 : 1) * (hours * 60 + Number(minutes));
    }
  }

  function fromSql(type, text) {
    if (text === null) return null;
    if (type === "NUMBER" || type === "FLOAT") return NOT_FINITE[text] ?? Number(text);
    if (type === "BOOLEAN") return text === "true";
    if (type === "DATE" || type.startsWith("TIMESTAMP")) return new SfDate(type, text);
    if (type === "BINARY") return Uint8Array.from(text.match(/../g) ?? [], (pair) => parseInt(pair, 16));
    return DOCUMENTS.includes(type) ? parse(text) : text;
  }

  function toSql(value) {
    if (value === null || value === undefined) return ["VARCHAR", null];
    if (typeof value === "number") return [Number.isSafeInteger(value) ? "INT" : "FLOAT", String(value)];
    if (typeof value === "bigint") return ["NUMBER", String(value)];
    if (typeof value === "boolean") return ["BOOLEAN", String(value)];
    if (value instanceof SfDate && value[SOURCE][2] === value.getTime()) return value[SOURCE].slice(0, 2);
    if (value instanceof Date) return ["TIMESTAMP_LTZ", value.toISOString()];
    if (value instanceof Uint8Array) {
      return ["BINARY", Array.from(value, (byte) => byte.toString(16).padStart(2, "0")).join("")];
    }
    const isDocument = typeof value === "object" && !(value instanceof Error);
    return isDocument ? ["VARIANT", stringify(value)] : ["VARCHAR", String(value).toWellFormed()];
  }

  // What a statement that has run and its result set both tell.
  class Executed {
    #summary;
    constructor(summary) {
      this.#summary = summary;
    }
    static set(statement, summary) {
      statement.#summary = summary;
    }
    get #known() {
      if (!this.#summary) throw new Error("The statement has not been executed yet.");
      return this.#summary;
    }
    static place(own, which) {
      const { columns } = own.#known;
      const named = (name) => columns.findIndex((column) => column.name === name);
      const place = typeof which === "number" ? which - 1 : named(named(which) < 0 ? String(which).toUpperCase() : which);
      if (!columns[place]) throw new Error(`Given column name/index does not exist: ${which}`);
      return place;
    }
    #column = (which) => this.#known.columns[Executed.place(this, which)];
    #count = (name) => this.#known.counts.find((count) => count[0] === name)?.[1] ?? 0;
    getQueryId = () => this.#known.id;
    getRowCount = () => this.#known.rows;
    getColumnCount = () => this.#known.columns.length;
    getColumnName = (which) => this.#column(which).name;
    getColumnScale = (which) => this.#column(which).scale;
    getColumnSqlType = (which) => this.#column(which).type;
    getColumnType(which) {
      const { type } = this.#column(which);
      if (type === "DATE" || type.startsWith("TIMESTAMP")) return "date";
      return DOCUMENTS.includes(type) ? "json" : ({ NUMBER: "number", FLOAT: "number", BOOLEAN: "boolean" }[type] ?? "string");
    }
    isColumnNullable = (which) => this.#column(which).nullable;
    getNumRowsAffected = () => this.#known.affected;
    getNumRowsInserted = () => this.#count("number of rows inserted");
    getNumRowsUpdated = () => this.#count("number of rows updated");
    getNumRowsDeleted = () => this.#count("number of rows deleted");
    getNumDuplicateRowsUpdated = () => this.#count("number of multi-joined rows updated");
  }

  const FAMILIES = { Text: /VARCHAR/, Number: /NUMBER|FLOAT/, Time: /^TIME$/, Timestamp: /TIMESTAMP/ };
  for (const name of ["Array", "Binary", "Boolean", "Date", "Object", "Variant", ...Object.keys(FAMILIES)]) {
    Executed.prototype[`isColumn${name}`] = function (which) {
      return (FAMILIES[name] ?? new RegExp(name, "i")).test(this.getColumnSqlType(which));
    };
  }

  class ResultSet extends Executed {
    #fetch;
    #next = 0;
    #row = null;
    constructor(summary, fetch) {
      super(summary);
      this.#fetch = fetch;
      summary.columns.forEach(({ name }, place) => {
        if (!(name in this)) Object.defineProperty(this, name, { get: () => this.getColumnValue(place + 1) });
      });
    }
    next() {
      this.#row = this.#next < this.getRowCount() ? parse(this.#fetch(this.#next++)) : null;
      return this.#row !== null;
    }
    getColumnValueAsString(which) {
      if (!this.#row) throw new Error("ResultSet is empty or not prepared, call next() first.");
      return this.#row[Executed.place(this, which)];
    }
    getColumnValue(which) {
      return fromSql(this.getColumnSqlType(which), this.getColumnValueAsString(which));
    }
  }

  class Statement extends Executed {
    #text;
    #binds;
    constructor({ sqlText, binds = [] }) {
      super(null);
      if (typeof sqlText !== "string") throw new Error("A statement takes {sqlText: '...'}.");
      [this.#text, this.#binds] = [sqlText, binds];
    }
    getSqlText() {
      return this.#text;
    }
    execute() {
      const reply = execute(this.#text.toWellFormed(), stringify(Array.from(this.#binds, toSql)));
      const summary = parse(reply.summary);
      if (summary.failure) {
        const error = Object.assign(new Error(), summary.failure);
        throw Object.assign(error, { stackTraceTxt: `At Statement.execute${lineOf(error)}` });
      }
      Executed.set(this, summary);
      return new ResultSet(summary, reply.row);
    }
  }

  // `new Function` puts two lines before the body.
  function lineOf(error) {
    const line = /<input>:(\d+)/.exec(error.stack)?.[1];
    return line ? `, line ${line - 2}` : "";
  }

  function describe(thrown) {
    if (thrown === null) return "out of memory, or null was thrown";
    if (!(thrown instanceof Error)) return typeof thrown === "object" ? stringify(thrown) : String(thrown);
    if (!thrown.stackTraceTxt) return `${thrown}${lineOf(thrown)}`;
    return thrown.code === 100183 ? thrown.message : `${thrown.message}\n${thrown.stackTraceTxt}`;
  }

  globalThis.snowflake = {
    createStatement: (options) => new Statement(options),
    execute: (options) => new Statement(options).execute(),
    log: (level, message) => void (/^(warn|error|fatal)$/i.test(level) && warn(String(message).toWellFormed())),
    addEvent() {},
    setSpanAttribute() {},
  };
  delete globalThis.eval;

  const { names, values, body, returnsDocument } = parse(call);
  try {
    const result = new Function(...names, body)(...values.map(([type, text]) => fromSql(type, text) ?? undefined));
    const isDocument = returnsDocument && result !== null && result !== undefined;
    return stringify({ returned: isDocument ? ["VARIANT", stringify(result) ?? null] : toSql(result) });
  } catch (thrown) {
    return stringify({ threw: describe(thrown).toWellFormed() });
  }
});
