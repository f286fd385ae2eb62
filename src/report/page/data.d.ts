// The profile as formats/html.c writes it. A list that ids index begins with a null or with zeroes.

interface Recording {
  host: string; xen: string; linux: string; command: string; started: string; cpus: string;
  ns: number;
}

interface Table {
  id: number; event: string; unit: string;
  /** A figure from fewer samples than this is marked. */
  few: number;
  samples: number; unsampled: number; own: number; idle: number; lost: number; hasStacks: number;
}

/** What kept a vCPU from running, and for how many nanoseconds. */
type Cause = [string, number];

interface Account {
  label: string; host: string; domid: number; sampled: number; tooLow: number;
  /** Its number, and the nanoseconds that it ran, waited and was blocked. */
  vcpus: [number, number, number, number][];
  /** By vCPU, the heaviest first. */
  causes: Cause[][];
}

interface Context {
  comm: string; table: number; account: number; pid: number | null; cut: number; own: number;
  /** The kind of wait, off the CPU; and a backend's guest and device, with that guest's account if it has one. */
  wait?: string; serves?: string; served?: number;
}

interface Finding { text: string; command: string; account: number }

interface Data {
  recordings: Recording[]; onXen: number; opensOwn: number; filter: string;
  findings: Finding[]; warnings: string[]; tables: Table[];
  accounts: Account[]; contexts: Context[];
  /** Name, image and layer. */
  functions: ([string, string, number] | null)[];
  /** Caller, function. */
  nodes: number[];
  /** Context, node. */
  entries: number[];
  /** Entry, bucket, samples, weight. */
  cells: number[];
  /** Account, bucket, nanoseconds. */
  waits: number[];
  /** Table, account, bucket, lost samples, nanoseconds throttled. */
  losses: number[];
  /** When the recorder ran: start and end, in buckets. */
  recorded: [number, number][];
  startMs: number; bucketNs: number;
}

/** From the first bucket up to the second. */
type Span = [number, number];
