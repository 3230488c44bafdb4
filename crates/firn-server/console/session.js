// A session in the drivers' protocol. Its tokens live in this tab's storage, so a reload keeps it and no cookie is set.

const RUNNING = ["333333", "333334"];
const TOKEN_EXPIRED = "390112";
const SESSION_GONE = ["390104", "390111", "390114"];

const RETRY_PAUSE_MS = 1000;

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

async function send(path, token, body) {
  const headers = token ? { Authorization: `Snowflake Token="${token}"` } : {};
  try {
    return await (
      await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) })
    ).json();
  } catch {
    throw new Error("The server does not answer.");
  }
}

const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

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
    this.keep();
  }

  static async open(purpose, name, password) {
    const answer = await send("/session/v1/login-request", null, {
      data: { LOGIN_NAME: name, PASSWORD: password, CLIENT_APP_ID: "firn-console" },
    });
    if (!answer.success) throw new Refusal(answer);
    const { token, masterToken, displayUserName: user } = answer.data;
    return new Session(purpose, { token, masterToken, user });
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

  /** The results of the statements in `sqlText` that succeeded, and the error of the one that did not. `signal` cancels them. */
  async script(sqlText, signal, onSilence) {
    // The server runs a request once, however often its id comes.
    const requestId = newId();
    signal.addEventListener("abort", () =>
      this.call("/queries/v1/abort-request", { requestId }, onSilence).catch(() => {}),
    );
    const resultsOf = (ids) => Promise.all(ids.map((id) => this.call(`/queries/${id}/result`, undefined, onSilence)));
    let data;
    try {
      data = await this.call(
        `/queries/v1/query-request?requestId=${requestId}`,
        { sqlText, parameters: { MULTI_STATEMENT_COUNT: 0 } },
        onSilence,
      );
    } catch (error) {
      return { results: await resultsOf(error.reached?.done ?? []), error };
    }
    return { results: data.resultIds ? await resultsOf(data.resultIds.split(",")) : [data] };
  }

  /** A statement that changes something. Its outcome is waited for, also over a lost connection. */
  perform(sqlText) {
    return this.call(`/queries/v1/query-request?requestId=${newId()}`, { sqlText }, () => {});
  }

  poll(name, ...values) {
    return this.rows(POLLS[name], values);
  }

  /** All the rows of one statement, as objects with lower-case keys. Instants become milliseconds. */
  async rows(sqlText, values = []) {
    const bindings = Object.fromEntries(
      values.map((value, at) => [at + 1, { type: typeof value === "number" ? "FIXED" : "TEXT", value: String(value) }]),
    );
    const data = await this.call("/queries/v1/query-request", { sqlText, bindings });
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
