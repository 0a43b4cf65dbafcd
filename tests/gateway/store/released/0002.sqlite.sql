-- A store as the release of revision 0002 wrote it, with fictional calls.
-- The key of its agent `bot`: rgl_JGG3Dh5vFO6q_PVOjV1BbyKbY2mjIMO-u7H7e2iLxrY
BEGIN TRANSACTION;
CREATE TABLE regleta_activity (
	grain INTEGER NOT NULL, 
	dimension TEXT NOT NULL, 
	start BIGINT NOT NULL, 
	name TEXT NOT NULL, 
	slowest_ms DOUBLE NOT NULL, 
	total_ms DOUBLE NOT NULL, 
	calls BIGINT NOT NULL, 
	errors BIGINT NOT NULL, 
	refused BIGINT NOT NULL, 
	bin_0 BIGINT NOT NULL, 
	bin_1 BIGINT NOT NULL, 
	bin_2 BIGINT NOT NULL, 
	bin_3 BIGINT NOT NULL, 
	bin_4 BIGINT NOT NULL, 
	bin_5 BIGINT NOT NULL, 
	bin_6 BIGINT NOT NULL, 
	bin_7 BIGINT NOT NULL, 
	bin_8 BIGINT NOT NULL, 
	bin_9 BIGINT NOT NULL, 
	bin_10 BIGINT NOT NULL, 
	bin_11 BIGINT NOT NULL, 
	bin_12 BIGINT NOT NULL, 
	bin_13 BIGINT NOT NULL, 
	bin_14 BIGINT NOT NULL, 
	bin_15 BIGINT NOT NULL, 
	bin_16 BIGINT NOT NULL, 
	bin_17 BIGINT NOT NULL, 
	bin_18 BIGINT NOT NULL, 
	bin_19 BIGINT NOT NULL, 
	bin_20 BIGINT NOT NULL, 
	bin_21 BIGINT NOT NULL, 
	PRIMARY KEY (grain, dimension, start, name)
)
 WITHOUT ROWID

;
INSERT INTO "regleta_activity" VALUES(60,'agent',1798707600,'bot',0.338,0.338,2,0,0,0,1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0);
INSERT INTO "regleta_activity" VALUES(60,'mount',1798707600,'template',0.338,0.338,2,0,0,0,1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0);
INSERT INTO "regleta_activity" VALUES(900,'agent',1798707600,'bot',0.338,0.338,2,0,0,0,1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0);
INSERT INTO "regleta_activity" VALUES(900,'mount',1798707600,'template',0.338,0.338,2,0,0,0,1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0);
INSERT INTO "regleta_activity" VALUES(7200,'agent',1798704000,'bot',0.338,0.338,2,0,0,0,1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0);
INSERT INTO "regleta_activity" VALUES(7200,'mount',1798704000,'template',0.338,0.338,2,0,0,0,1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0);
CREATE TABLE regleta_approvals (
	id TEXT NOT NULL, 
	fingerprint TEXT, 
	agent TEXT NOT NULL, 
	method TEXT NOT NULL, 
	name TEXT NOT NULL, 
	mount TEXT NOT NULL, 
	arguments JSON, 
	state TEXT NOT NULL, 
	requested_at BIGINT NOT NULL, 
	expires_at BIGINT NOT NULL, 
	decided_by TEXT, 
	decided_at BIGINT, 
	PRIMARY KEY (id), 
	UNIQUE (fingerprint)
);
INSERT INTO "regleta_approvals" VALUES('f795d6685add','f5bce7545e2d3d8065038aba98af486850e37c85c18e556dba1ece86077bd1dd','bot','tools/call','template_sumar','template','{"a": 1, "b": 2}','pending',1798707622858175,1798711222858183,NULL,NULL);
CREATE TABLE regleta_audit (
	id INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	agent TEXT NOT NULL, 
	method TEXT NOT NULL, 
	name TEXT NOT NULL, 
	mount TEXT, 
	outcome TEXT NOT NULL, 
	duration_ms DOUBLE NOT NULL, 
	detail TEXT, 
	arguments TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "regleta_audit" VALUES(1,1798707612893362,'admin','admin/keys/create','8287e2a90ef7',NULL,'ok',0.0,'For bot.',NULL);
INSERT INTO "regleta_audit" VALUES(2,1798707617778744,'bot','tools/call','template_greet','template','ok',0.338,NULL,'{"name": "Zo\u00eb"}');
INSERT INTO "regleta_audit" VALUES(3,1798707622826762,'bot','tools/call','template_sumar','template','pending',145.625,'Approval f795d6685add.','{"a": 1, "b": 2}');
INSERT INTO "regleta_audit" VALUES(4,1798710454742638,'admin','admin/keys/create','960d0f371d54',NULL,'ok',0.0,'For admin.',NULL);
INSERT INTO "regleta_audit" VALUES(5,1798710455783645,'admin','admin/keys/revoke','960d0f371d54',NULL,'ok',0.0,'Of admin.',NULL);
CREATE TABLE regleta_audit_writers (
	writer TEXT NOT NULL, 
	batch BIGINT NOT NULL, 
	time BIGINT NOT NULL, 
	PRIMARY KEY (writer)
);
INSERT INTO "regleta_audit_writers" VALUES('d518ae7194ca476b',0,1798707618014944);
INSERT INTO "regleta_audit_writers" VALUES('27103d0d20f56413',0,1798707622980523);
CREATE TABLE regleta_facts (
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE regleta_keys (
	id TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	label TEXT, 
	created_at BIGINT NOT NULL, 
	created_by TEXT NOT NULL, 
	expires_at BIGINT, 
	last_used_at BIGINT, 
	revoked_at BIGINT, 
	PRIMARY KEY (id), 
	UNIQUE (digest)
);
INSERT INTO "regleta_keys" VALUES('8287e2a90ef7','38250ef56f6f2e5e122af4ab92b9af371e99835a680436ede8e7c3f7ede9094a','bot',NULL,1798707612869225,'admin',NULL,NULL,NULL);
INSERT INTO "regleta_keys" VALUES('960d0f371d54','d69fd548d54df63a18a60e3264477d4b8cc5a9ab78838f250b1825a799505b95','admin',NULL,1798710454740733,'admin',NULL,NULL,1798710455781986);
CREATE TABLE regleta_pinned_mounts (
	mount TEXT NOT NULL, 
	PRIMARY KEY (mount)
);
INSERT INTO "regleta_pinned_mounts" VALUES('template');
CREATE TABLE regleta_pins (
	mount TEXT NOT NULL, 
	tool TEXT NOT NULL, 
	name TEXT NOT NULL, 
	accepted JSON, 
	accepted_digest TEXT, 
	proposed JSON, 
	proposed_digest TEXT, 
	seen_at BIGINT NOT NULL, 
	PRIMARY KEY (mount, tool)
);
INSERT INTO "regleta_pins" VALUES('template','greet','template_greet','{"annotations": {"openWorldHint": false, "readOnlyHint": true}, "description": "Greet someone by name.", "inputSchema": {"type": "object", "properties": {"name": {"description": "Who to greet", "minLength": 1, "type": "string"}}, "required": ["name"]}, "name": "greet", "outputSchema": {"properties": {"result": {"type": "string"}}, "required": ["result"], "type": "object"}}','aae4bef9ebd35bc66b0c0232f950d815',NULL,NULL,1798707618042618);
INSERT INTO "regleta_pins" VALUES('template','calculate','template_calculate','{"annotations": {"openWorldHint": false, "readOnlyHint": true}, "description": "Add, subtract, multiply or divide two numbers.", "inputSchema": {"type": "object", "properties": {"operation": {"enum": ["add", "subtract", "multiply", "divide"], "type": "string"}, "a": {"type": "number"}, "b": {"type": "number"}}, "required": ["operation", "a", "b"]}, "name": "calculate", "outputSchema": {"properties": {"result": {"type": "string"}}, "required": ["result"], "type": "object"}}','c5b07a76b9de560c64a1f93dce690ad1',NULL,NULL,1798707618042618);
INSERT INTO "regleta_pins" VALUES('template','health_check','template_health_check','{"annotations": {"openWorldHint": false, "readOnlyHint": true}, "description": "Say whether the gateway is healthy, or degraded because a mount has failed.", "inputSchema": {"type": "object", "properties": {}}, "name": "health_check", "outputSchema": {"properties": {"result": {"type": "string"}}, "required": ["result"], "type": "object"}}','8735ea8e0ac3658f14ca067cc58f8ea7',NULL,NULL,1798707618042618);
INSERT INTO "regleta_pins" VALUES('template','sumar','template_sumar','{"annotations": {"openWorldHint": false, "readOnlyHint": true}, "description": "Suma dos n\u00fameros.", "inputSchema": {"type": "object", "properties": {"a": {"type": "number"}, "b": {"type": "number"}}, "required": ["a", "b"]}, "name": "sumar", "outputSchema": {"properties": {"result": {"type": "number"}}, "required": ["result"], "type": "object"}}','99c2bfb3f698644e98575caafd07ce13',NULL,NULL,1798707618042618);
CREATE TABLE regleta_revisions (
	topic TEXT NOT NULL, 
	number BIGINT NOT NULL, 
	PRIMARY KEY (topic)
);
INSERT INTO "regleta_revisions" VALUES('keys',3);
INSERT INTO "regleta_revisions" VALUES('pins',1);
CREATE TABLE regleta_usage (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	process TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	calls INTEGER NOT NULL, 
	expires DOUBLE NOT NULL
);
INSERT INTO "regleta_usage" VALUES(1,'cbab84eba4ddd09f','bot',1.79870761777875232696e+09,1,1.79871121777875232696e+09);
INSERT INTO "regleta_usage" VALUES(2,'e25de581cacd0d38','bot',1.79870762282676291462e+09,1,1.79871122282676291462e+09);
CREATE TABLE regleta_version (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);
INSERT INTO "regleta_version" VALUES('0002');
CREATE INDEX regleta_audit_by_name ON regleta_audit (name, time);
CREATE INDEX regleta_audit_by_mount ON regleta_audit (mount, time);
CREATE INDEX regleta_audit_by_outcome ON regleta_audit (outcome, time) WHERE outcome <> 'ok';
CREATE INDEX regleta_audit_by_time ON regleta_audit (time);
CREATE INDEX regleta_audit_by_agent ON regleta_audit (agent, time);
CREATE INDEX regleta_approvals_by_state ON regleta_approvals (state, agent);
CREATE INDEX regleta_approvals_by_time ON regleta_approvals (requested_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('regleta_usage',2);
COMMIT;
