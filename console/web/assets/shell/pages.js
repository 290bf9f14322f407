// Every page, in the order of the menu.

/** @import {Child} from "../lib/dom.js" */
/** @import {Visit} from "../lib/types.js" */
import { alertsPage } from "../pages/alerts.js";
import { breakersPage } from "../pages/breakers.js";
import { deadPage } from "../pages/dead.js";
import { doctorPage } from "../pages/doctor.js";
import { erasePage } from "../pages/erase.js";
import { jobPage } from "../pages/job.js";
import { modelPage } from "../pages/model.js";
import { overviewPage } from "../pages/overview.js";
import { queuesPage } from "../pages/queues.js";
import { recordPage } from "../pages/record.js";
import { reviewPage } from "../pages/review.js";
import { schedulesPage } from "../pages/schedules.js";
import { settingsPage } from "../pages/settings.js";
import { switchesPage } from "../pages/switches.js";
import { tokensPage } from "../pages/tokens.js";
import { waitingPage } from "../pages/waiting.js";
import { workersPage } from "../pages/workers.js";

/** @typedef {{path: string, title: string, render: (visit: Visit) => Child, section?: string}} Page */

/** @type {Page} */
export const REVIEW_DESK = { path: "review", title: "Review desk", render: reviewPage };

/** @type {Page[]} */
export const PAGES = [
  { path: "", title: "Overview", render: overviewPage, section: "Watch" },
  { path: "alerts", title: "Alerts", render: alertsPage },
  { path: "queues", title: "Queues", render: queuesPage },
  { path: "workers", title: "Workers", render: workersPage },
  { path: "doctor", title: "Doctor", render: doctorPage },
  { path: "dead", title: "Dead letters", render: deadPage, section: "Jobs" },
  REVIEW_DESK,
  { path: "waiting", title: "Waiting jobs", render: waitingPage },
  { path: "job", title: "Find a job", render: jobPage },
  { path: "schedules", title: "Schedules", render: schedulesPage },
  { path: "breakers", title: "Breakers", render: breakersPage, section: "Control" },
  { path: "switches", title: "Switches", render: switchesPage },
  { path: "settings", title: "Live settings", render: settingsPage },
  { path: "model", title: "Learned model", render: modelPage },
  { path: "record", title: "Record", render: recordPage, section: "Manage" },
  { path: "tokens", title: "Tokens", render: tokensPage },
  { path: "erase", title: "Erasure", render: erasePage },
];
