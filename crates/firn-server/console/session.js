// A session in the drivers' protocol. Its tokens live in this tab's storage, so a reload keeps it and no cookie is set.

const RUNNING = ["333333", "333334"];
const TOKEN_EXPIRED = "390112";
const SESSION_GONE = ["390104", "390111", "390114"];

const QUERY = "/queries/v1/query-request";
const RETRY_PAUSE_MS = 1000;
const PROGRESS_PAUSE_MS = 500;

/** The questions that pages repeat. The server knows them, and keeps them out of the query history. */
const POLLS = await (await fetch("/console/polls.json")).json();

export class Refusal extends Error {
  constructor(answer) {
    super(answer.message);
    this.span = answer.data?.firnError?.span;
    this.reached = answer.data?.firnReached;
  }
}

/** Text as a SQL string. */
export const literal = (text) => `'${text.replace(/['\\]/g, "\\$&")}'`;

/** Names, as they are stored, as one SQL name. */
export const identifier = (...parts) => parts.map((part) => `"${part.replaceAll('"', '""')}"`).join(".");

/** The parts of the name in a row of SHOW. */
export const pathOf = (row) => [row.database_name, row.schema_name, row.name];

const authorization = (token) => `Snowflake Token="${token}"`;

async function send(path, token, body) {
  const headers = token ? { Authorization: authorization(token) } : {};
  try {
    return await (
      await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) })
    ).json();
  } catch {
    throw new Error("The server does not answer.");
  }
}

export const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Those of a result, also the ones that did not come with it. */
export async function allRows({ rowset, chunks = [] }) {
  async function read({ url }) {
    const reply = await fetch(`/chunks${new URL(url).search}`);
    if (!reply.ok) throw new Error("The server no longer has this result. Run the statement again.");
    return JSON.parse(`[${await reply.text()}]`);
  }
  return rowset.concat(...(await Promise.all(chunks.map(read))));
}

export class Session {
  constructor(purpose, login) {
    this.purpose = purpose;
    this.login = login;
    this.isClosed = false;
    /** Where it stood when it was last asked. A session that is running a statement does not answer. */
    this.place = null;
    this.keep();
  }

  static async open(purpose, name, password) {
    const answer = await send("/session/v1/login-request", null, {
      data: { LOGIN_NAME: name, PASSWORD: password, CLIENT_APP_ID: "firn-console" },
    });
    if (!answer.success) throw new Refusal(answer);
    const { token, masterToken, displayUserName: user, validityInSeconds } = answer.data;
    return new Session(purpose, { token, masterToken, user, validityInSeconds });
  }

  static resume(purpose) {
    const kept = sessionStorage.getItem(purpose);
    return kept && new Session(purpose, JSON.parse(kept));
  }

  keep() {
    this.store(this.purpose, JSON.stringify(this.login));
  }

  /** A statement may end after its user has left, and must then leave nothing in the tab. */
  store(key, text) {
    if (!this.isClosed) sessionStorage.setItem(key, text);
  }

  async close() {
    this.isClosed = true;
    await this.ask("/session?delete=true", {}).catch(() => {});
  }

  /** One request, with a new token if the old one has expired. */
  async ask(path, body) {
    const answer = await send(path, this.login.token, body);
    if (answer.code !== TOKEN_EXPIRED) return answer;
    const renewal = await send("/session/token-request", this.login.masterToken, { requestType: "RENEW" });
    if (!renewal.success) return renewal;
    Object.assign(this.login, { token: renewal.data.sessionToken, masterToken: renewal.data.masterToken });
    this.keep();
    return send(path, this.login.token, body);
  }

  /** With `onSilence`, it asks again until the server answers, since a statement runs on without its connection. */
  async call(path, body, onSilence) {
    const insist = (path, body) =>
      this.ask(path, body).catch(async (error) => {
        if (!onSilence || this.isClosed) throw error;
        onSilence();
        await new Promise((resolve) => setTimeout(resolve, RETRY_PAUSE_MS));
        return insist(path, body);
      });
    let answer = await insist(path, body);
    while (RUNNING.includes(answer.code)) answer = await insist(answer.data.getResultUrl);
    if (SESSION_GONE.includes(answer.code) && !this.isClosed) dispatchEvent(new Event("session-gone"));
    if (!answer.success) throw new Refusal(answer);
    return answer.data;
  }

  /** Has the server do one piece of work, and waits for its outcome, also over a lost connection. `signal` cancels it.
   * The server runs a request once, however often its id comes. */
  async submit(path, body, { signal = null, onProgress = null, onSilence = () => {}, requestId = newId() } = {}) {
    if (signal?.aborted) throw new Error("It was cancelled.");
    const cancel = () => this.call("/queries/v1/abort-request", { requestId }).catch(() => {});
    const follow = () => this.call(`/console/progress?requestId=${requestId}`).then(onProgress, () => {});
    // A cancel is sent again, since the first may have come before its request.
    const watching = signal && setInterval(() => (signal.aborted ? cancel() : follow()), PROGRESS_PAUSE_MS);
    signal?.addEventListener("abort", cancel);
    try {
      return await this.call(`${path}?requestId=${requestId}`, body, onSilence);
    } finally {
      clearInterval(watching);
      signal?.removeEventListener("abort", cancel);
    }
  }

  /** The results of the statements in `sqlText` that succeeded, and the error of the one that did not. */
  async script(sqlText, watch) {
    const resultsOf = (ids) =>
      Promise.all(ids.map((id) => this.call(`/queries/${id}/result`, undefined, watch.onSilence)));
    let data;
    try {
      data = await this.submit(QUERY, { sqlText, parameters: { MULTI_STATEMENT_COUNT: 0 } }, watch);
    } catch (error) {
      return { results: await resultsOf(error.reached?.done ?? []), error };
    }
    return { results: data.resultIds ? await resultsOf(data.resultIds.split(",")) : [data] };
  }

  /** A statement that changes something. */
  perform(sqlText, watch) {
    return this.submit(QUERY, { sqlText }, watch);
  }

  /** Takes the role, warehouse and schema of another session, but never its transaction. */
  async standWith(other) {
    const { role, warehouse, database, schema } = await (other.place ?? other.locate());
    for (const [kind, ...name] of [
      ["role", role],
      ["warehouse", warehouse],
      ["database", database],
      ["schema", database, schema],
    ]) {
      if (name.every(Boolean)) await this.perform(`use ${kind} ${identifier(...name)}`);
    }
  }

  async locate() {
    const asked = this.call("/console/session");
    this.place ??= asked;
    this.place = await asked.catch((error) => {
      this.place = null;
      throw error;
    });
    return this.place;
  }

  /** Also renews the token. */
  beat() {
    return this.call("/session/heartbeat", {});
  }

  /** Sends a file. `fetch` would not report its progress. */
  async put(path, file, signal, onProgress) {
    await this.beat();
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    await new Promise((resolve) => {
      if (signal.aborted) return resolve(null);
      request.open("PUT", path);
      request.setRequestHeader("Authorization", authorization(this.login.token));
      request.upload.onprogress = ({ loaded }) => onProgress(loaded);
      request.onloadend = resolve;
      signal.addEventListener("abort", () => request.abort());
      request.send(file);
    });
    if (signal.aborted) throw new Error("It was cancelled.");
    if (!request.response?.success)
      throw new Error(request.response?.message ?? `'${file.name}' could not be sent. Press Preview to try again.`);
  }

  async download(path) {
    await this.beat();
    const reply = await fetch(path, { headers: { Authorization: authorization(this.login.token) } });
    if (reply.headers.get("Content-Type").includes("json")) throw new Refusal(await reply.json());
    return reply.blob();
  }

  poll(name, ...values) {
    return this.rows(POLLS[name], values);
  }

  /** All the rows of one statement, as objects with lower-case keys. Instants become milliseconds. */
  async rows(sqlText, values = []) {
    const bindings = Object.fromEntries(
      values.map((value, at) => [at + 1, { type: typeof value === "number" ? "FIXED" : "TEXT", value: String(value) }]),
    );
    const data = await this.call(QUERY, { sqlText, bindings });
    const read = ({ type }, text) => {
      if (text === null) return null;
      if (type.startsWith("timestamp")) return parseFloat(text) * 1000;
      if (type === "boolean") return text === "1";
      return type === "fixed" || type === "real" ? Number(text) : text;
    };
    return (await allRows(data)).map((row) =>
      Object.fromEntries(data.rowtype.map((column, at) => [column.name.toLowerCase(), read(column, row[at])])),
    );
  }
}
