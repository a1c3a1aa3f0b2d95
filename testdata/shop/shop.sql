-- A morning in a little shop. Every name in it is made up.
SELECT setseed(0.42);

CREATE TYPE order_status AS ENUM ('placed', 'paid', 'shipped', 'cancelled');
CREATE TABLE customers (
  id int PRIMARY KEY,
  name text NOT NULL,
  email text NOT NULL,
  joined date NOT NULL
);
CREATE TABLE products (
  id int PRIMARY KEY,
  name text NOT NULL,
  price numeric(8, 2) NOT NULL,
  stock int NOT NULL,
  tags text[] NOT NULL
);
CREATE TABLE orders (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  customer_id int NOT NULL REFERENCES customers,
  product_id int NOT NULL REFERENCES products,
  quantity smallint NOT NULL,
  total numeric(10, 2) NOT NULL,
  status order_status NOT NULL DEFAULT 'placed',
  delivery jsonb,
  placed_at timestamptz NOT NULL DEFAULT now()
);

INSERT INTO customers
SELECT row_number() OVER (), given || ' ' || family, lower(given || '.' || family) || '@example.com',
       date '2023-01-01' + (random() * 700)::int
FROM unnest('{Ada,Bruno,Chen,Dalia,Emil,Farah,Goran,Hana,Ivo,Jun}'::text[]) given,
     unnest('{Abara,Berg,Costa,Dvorak,Endo,Fischer,Garcia,Haddad,Ito,Jensen}'::text[]) family;

INSERT INTO products
SELECT row_number() OVER (), initcap(material) || ' ' || thing, (5 + random() * 60)::int - 0.01, 500,
       ARRAY[material, 'kitchen']
FROM unnest('{oak,copper,glass,enamel}'::text[]) material, unnest('{bowl,jug,tray,ladle,mug}'::text[]) thing;

CREATE PROCEDURE sell(orders_wanted int) LANGUAGE plpgsql AS $$
DECLARE
  product products;
  wanted int;
  chosen int;
  latest bigint;
BEGIN
  FOR n IN 1..orders_wanted LOOP
    wanted := 1 + floor(random() * 3);
    chosen := 1 + floor(random() * 20);
    UPDATE products SET stock = stock - wanted WHERE id = chosen RETURNING * INTO product;
    INSERT INTO orders (customer_id, product_id, quantity, total, delivery)
    VALUES (1 + floor(random() * 100), product.id, wanted, wanted * product.price,
            jsonb_build_object('express', random() < 0.2))
    RETURNING id INTO latest;
    IF random() < 0.03 THEN
      ROLLBACK;  -- the card was declined
    END IF;
    COMMIT;
    UPDATE orders SET status = CASE WHEN random() < 0.05 THEN 'cancelled' ELSE 'paid' END::order_status
    WHERE id = latest - 3;
    COMMIT;
    UPDATE orders SET status = 'shipped' WHERE id = latest - 25 AND status = 'paid';
    COMMIT;
  END LOOP;
END $$;

CALL sell(500);
CHECKPOINT;

-- A migration.
ALTER TABLE customers ADD COLUMN newsletter boolean NOT NULL DEFAULT false;
UPDATE customers SET newsletter = true WHERE id % 3 = 0;
SELECT pg_switch_wal();

CALL sell(300);
DELETE FROM orders WHERE status = 'cancelled';

-- The mistake: the WHERE clause is missing.
UPDATE products SET price = 9.99;
