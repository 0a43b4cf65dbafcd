-- A store as the release of revision 0002 wrote it, with fictional calls.
-- The key of its agent `bot`: rgl_mCQ5QbfS0KNBuQ7ru6VBMHXXRzdEYVtaufbwX3aNSSY
CREATE TABLE public.regleta_activity (
    grain integer NOT NULL,
    dimension text NOT NULL,
    start bigint NOT NULL,
    name text NOT NULL,
    slowest_ms double precision NOT NULL,
    total_ms double precision NOT NULL,
    calls bigint NOT NULL,
    errors bigint NOT NULL,
    refused bigint NOT NULL,
    bin_0 bigint NOT NULL,
    bin_1 bigint NOT NULL,
    bin_2 bigint NOT NULL,
    bin_3 bigint NOT NULL,
    bin_4 bigint NOT NULL,
    bin_5 bigint NOT NULL,
    bin_6 bigint NOT NULL,
    bin_7 bigint NOT NULL,
    bin_8 bigint NOT NULL,
    bin_9 bigint NOT NULL,
    bin_10 bigint NOT NULL,
    bin_11 bigint NOT NULL,
    bin_12 bigint NOT NULL,
    bin_13 bigint NOT NULL,
    bin_14 bigint NOT NULL,
    bin_15 bigint NOT NULL,
    bin_16 bigint NOT NULL,
    bin_17 bigint NOT NULL,
    bin_18 bigint NOT NULL,
    bin_19 bigint NOT NULL,
    bin_20 bigint NOT NULL,
    bin_21 bigint NOT NULL
);
CREATE TABLE public.regleta_approvals (
    id text NOT NULL,
    fingerprint text,
    agent text NOT NULL,
    method text NOT NULL,
    name text NOT NULL,
    mount text NOT NULL,
    arguments json,
    state text NOT NULL,
    requested_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    decided_by text,
    decided_at bigint
);
CREATE TABLE public.regleta_audit (
    id bigint NOT NULL,
    "time" bigint NOT NULL,
    agent text NOT NULL,
    method text NOT NULL,
    name text NOT NULL,
    mount text,
    outcome text NOT NULL,
    duration_ms double precision NOT NULL,
    detail text,
    arguments text
);
CREATE SEQUENCE public.regleta_audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.regleta_audit_id_seq OWNED BY public.regleta_audit.id;
CREATE TABLE public.regleta_audit_writers (
    writer text NOT NULL,
    batch bigint NOT NULL,
    "time" bigint NOT NULL
);
CREATE TABLE public.regleta_facts (
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE public.regleta_keys (
    id text NOT NULL,
    digest text NOT NULL,
    agent text NOT NULL,
    label text,
    created_at bigint NOT NULL,
    created_by text NOT NULL,
    expires_at bigint,
    last_used_at bigint,
    revoked_at bigint
);
CREATE TABLE public.regleta_pinned_mounts (
    mount text NOT NULL
);
CREATE TABLE public.regleta_pins (
    mount text NOT NULL,
    tool text NOT NULL,
    name text NOT NULL,
    accepted json,
    accepted_digest text,
    proposed json,
    proposed_digest text,
    seen_at bigint NOT NULL
);
CREATE TABLE public.regleta_revisions (
    topic text NOT NULL,
    number bigint NOT NULL
);
CREATE TABLE public.regleta_usage (
    id bigint NOT NULL,
    process text NOT NULL,
    agent text NOT NULL,
    "time" double precision NOT NULL,
    calls integer NOT NULL,
    expires double precision NOT NULL
);
CREATE SEQUENCE public.regleta_usage_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.regleta_usage_id_seq OWNED BY public.regleta_usage.id;
CREATE TABLE public.regleta_version (
    version_num character varying(32) NOT NULL
);
ALTER TABLE ONLY public.regleta_audit ALTER COLUMN id SET DEFAULT nextval('public.regleta_audit_id_seq'::regclass);
ALTER TABLE ONLY public.regleta_usage ALTER COLUMN id SET DEFAULT nextval('public.regleta_usage_id_seq'::regclass);
INSERT INTO public.regleta_activity VALUES (60, 'agent', 1798707600, 'bot', 0.493, 0.493, 2, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.regleta_activity VALUES (60, 'mount', 1798707600, 'template', 0.493, 0.493, 2, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.regleta_activity VALUES (900, 'agent', 1798707600, 'bot', 0.493, 0.493, 2, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.regleta_activity VALUES (900, 'mount', 1798707600, 'template', 0.493, 0.493, 2, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.regleta_activity VALUES (7200, 'agent', 1798704000, 'bot', 0.493, 0.493, 2, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.regleta_activity VALUES (7200, 'mount', 1798704000, 'template', 0.493, 0.493, 2, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO public.regleta_approvals VALUES ('c202ecbdd1c6', 'f5bce7545e2d3d8065038aba98af486850e37c85c18e556dba1ece86077bd1dd', 'bot', 'tools/call', 'template_sumar', 'template', '{"a": 1, "b": 2}', 'pending', 1798707631103374, 1798711231103383, NULL, NULL);
INSERT INTO public.regleta_audit VALUES (1, 1798707626720587, 'admin', 'admin/keys/create', '0921bbdd4680', NULL, 'ok', 0, 'For bot.', NULL);
INSERT INTO public.regleta_audit VALUES (2, 1798707629026289, 'bot', 'tools/call', 'template_greet', 'template', 'ok', 0.493, NULL, '{"name": "Zo\u00eb"}');
INSERT INTO public.regleta_audit VALUES (3, 1798707631091450, 'bot', 'tools/call', 'template_sumar', 'template', 'pending', 121.786, 'Approval c202ecbdd1c6.', '{"a": 1, "b": 2}');
INSERT INTO public.regleta_audit VALUES (4, 1798710457781293, 'admin', 'admin/keys/create', 'ee350b878d84', NULL, 'ok', 0, 'For admin.', NULL);
INSERT INTO public.regleta_audit VALUES (5, 1798710459417440, 'admin', 'admin/keys/revoke', 'ee350b878d84', NULL, 'ok', 0, 'Of admin.', NULL);
INSERT INTO public.regleta_audit_writers VALUES ('0e8d87150f04672d', 0, 1798707629062496);
INSERT INTO public.regleta_audit_writers VALUES ('e12310106d91067b', 0, 1798707631217931);
INSERT INTO public.regleta_facts VALUES ('state-key', '6e3319d83d5eee2727385f5f5e9a7614e495e19c1581ba49ebfb1dfec540d2de');
INSERT INTO public.regleta_keys VALUES ('0921bbdd4680', '9419db8b48414eabcbabd7de58ba3d380cbab4778dedebbd4a9016d638ba0294', 'bot', NULL, 1798707626689549, 'admin', NULL, NULL, NULL);
INSERT INTO public.regleta_keys VALUES ('ee350b878d84', '7e34640445ba92a04280e6855282ece33214411d1aafb3d0540bea194c0a5455', 'admin', NULL, 1798710457773465, 'admin', NULL, NULL, 1798710459403640);
INSERT INTO public.regleta_pinned_mounts VALUES ('template');
INSERT INTO public.regleta_pins VALUES ('template', 'greet', 'template_greet', '{"annotations": {"openWorldHint": false, "readOnlyHint": true}, "description": "Greet someone by name.", "inputSchema": {"type": "object", "properties": {"name": {"description": "Who to greet", "minLength": 1, "type": "string"}}, "required": ["name"]}, "name": "greet", "outputSchema": {"properties": {"result": {"type": "string"}}, "required": ["result"], "type": "object"}}', 'aae4bef9ebd35bc66b0c0232f950d815', NULL, NULL, 1798707629068906);
INSERT INTO public.regleta_pins VALUES ('template', 'calculate', 'template_calculate', '{"annotations": {"openWorldHint": false, "readOnlyHint": true}, "description": "Add, subtract, multiply or divide two numbers.", "inputSchema": {"type": "object", "properties": {"operation": {"enum": ["add", "subtract", "multiply", "divide"], "type": "string"}, "a": {"type": "number"}, "b": {"type": "number"}}, "required": ["operation", "a", "b"]}, "name": "calculate", "outputSchema": {"properties": {"result": {"type": "string"}}, "required": ["result"], "type": "object"}}', 'c5b07a76b9de560c64a1f93dce690ad1', NULL, NULL, 1798707629068906);
INSERT INTO public.regleta_pins VALUES ('template', 'health_check', 'template_health_check', '{"annotations": {"openWorldHint": false, "readOnlyHint": true}, "description": "Say whether the gateway is healthy, or degraded because a mount has failed.", "inputSchema": {"type": "object", "properties": {}}, "name": "health_check", "outputSchema": {"properties": {"result": {"type": "string"}}, "required": ["result"], "type": "object"}}', '8735ea8e0ac3658f14ca067cc58f8ea7', NULL, NULL, 1798707629068906);
INSERT INTO public.regleta_pins VALUES ('template', 'sumar', 'template_sumar', '{"annotations": {"openWorldHint": false, "readOnlyHint": true}, "description": "Suma dos n\u00fameros.", "inputSchema": {"type": "object", "properties": {"a": {"type": "number"}, "b": {"type": "number"}}, "required": ["a", "b"]}, "name": "sumar", "outputSchema": {"properties": {"result": {"type": "number"}}, "required": ["result"], "type": "object"}}', '99c2bfb3f698644e98575caafd07ce13', NULL, NULL, 1798707629068906);
INSERT INTO public.regleta_revisions VALUES ('pins', 1);
INSERT INTO public.regleta_revisions VALUES ('keys', 3);
INSERT INTO public.regleta_usage VALUES (1, '993a2dd0c2d1f580', 'bot', 1798707629.0263014, 1, 1798711229.0263014);
INSERT INTO public.regleta_usage VALUES (2, '2ba3248836950d71', 'bot', 1798707631.091455, 1, 1798711231.091455);
INSERT INTO public.regleta_version VALUES ('0002');
SELECT pg_catalog.setval('public.regleta_audit_id_seq', 5, true);
SELECT pg_catalog.setval('public.regleta_usage_id_seq', 2, true);
ALTER TABLE ONLY public.regleta_activity
    ADD CONSTRAINT regleta_activity_pkey PRIMARY KEY (grain, dimension, start, name);
ALTER TABLE ONLY public.regleta_approvals
    ADD CONSTRAINT regleta_approvals_fingerprint_key UNIQUE (fingerprint);
ALTER TABLE ONLY public.regleta_approvals
    ADD CONSTRAINT regleta_approvals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.regleta_audit
    ADD CONSTRAINT regleta_audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.regleta_audit_writers
    ADD CONSTRAINT regleta_audit_writers_pkey PRIMARY KEY (writer);
ALTER TABLE ONLY public.regleta_facts
    ADD CONSTRAINT regleta_facts_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.regleta_keys
    ADD CONSTRAINT regleta_keys_digest_key UNIQUE (digest);
ALTER TABLE ONLY public.regleta_keys
    ADD CONSTRAINT regleta_keys_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.regleta_pinned_mounts
    ADD CONSTRAINT regleta_pinned_mounts_pkey PRIMARY KEY (mount);
ALTER TABLE ONLY public.regleta_pins
    ADD CONSTRAINT regleta_pins_pkey PRIMARY KEY (mount, tool);
ALTER TABLE ONLY public.regleta_revisions
    ADD CONSTRAINT regleta_revisions_pkey PRIMARY KEY (topic);
ALTER TABLE ONLY public.regleta_usage
    ADD CONSTRAINT regleta_usage_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.regleta_version
    ADD CONSTRAINT regleta_version_pkey PRIMARY KEY (version_num);
CREATE INDEX regleta_approvals_by_state ON public.regleta_approvals USING btree (state, agent);
CREATE INDEX regleta_approvals_by_time ON public.regleta_approvals USING btree (requested_at);
CREATE INDEX regleta_audit_by_agent ON public.regleta_audit USING btree (agent, "time");
CREATE INDEX regleta_audit_by_mount ON public.regleta_audit USING btree (mount, "time");
CREATE INDEX regleta_audit_by_name ON public.regleta_audit USING btree (name, "time");
CREATE INDEX regleta_audit_by_outcome ON public.regleta_audit USING btree (outcome, "time") WHERE (outcome <> 'ok'::text);
CREATE INDEX regleta_audit_by_time ON public.regleta_audit USING btree ("time");
